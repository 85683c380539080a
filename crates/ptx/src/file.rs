//! The top level of a PTX file.

use crate::cursor::{Cursor, Token};
use crate::{File, Function, Linkage, MAX_BYTES, Result, SyntaxError};

/// Reads a file's declarations, and outlines its functions' bodies.
pub fn parse(text: &str) -> Result<File> {
    if text.len() > MAX_BYTES {
        return Err(SyntaxError::at(text, 0, format!("larger than {MAX_BYTES} bytes")));
    }
    let mut cursor = Cursor::new(text, 0);
    let mut file = File::default();
    cursor.expect(".version")?;
    file.target.version = cursor.version()?;
    cursor.expect(".target")?;
    file.target.architecture = cursor.separated(Cursor::name)?[0].to_owned();
    while cursor.token != Token::End {
        cursor.item(&mut file)?;
    }
    Ok(file)
}

impl Cursor<'_> {
    fn version(&mut self) -> Result<(u32, u32)> {
        let parts = self.text().split_once('.');
        let version = parts.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        let version = version.ok_or_else(|| self.expected("a version"))?;
        self.advance();
        Ok(version)
    }

    fn item(&mut self, file: &mut File) -> Result<()> {
        if self.eat(".address_size") {
            self.expect("64")?;
        } else if self.eat(".file") {
            file.sources.insert(self.count()?, self.string()?);
            while self.eat(",") {
                self.number()?;
            }
        } else if self.eat(".section") {
            self.skip_past("}")?;
        } else if self.eat(".pragma") {
            self.skip_past(";")?;
        } else if self.eat(".alias") {
            let new = self.name()?.to_owned();
            self.expect(",")?;
            file.aliases.push((new, self.name()?.to_owned()));
            self.expect(";")?;
        } else {
            let linkage = self.linkage();
            match self.text() {
                ".entry" | ".func" => file.functions.push(self.function(linkage)?),
                _ => file.variables.extend(self.variables(linkage)?),
            }
        }
        Ok(())
    }

    fn function(&mut self, linkage: Linkage) -> Result<Function> {
        let is_kernel = self.advance() == ".entry";
        if self.eat(".attribute") {
            self.attribute()?;
        }
        let (name, prototype) = self.prototype()?;
        let mut tuning = Vec::new();
        while self.token == Token::Directive {
            match self.advance() {
                ".pragma" => self.skip_past(";")?,
                directive => {
                    let numbers = match self.token {
                        Token::Number => self.separated(Self::count)?,
                        _ => Vec::new(),
                    };
                    tuning.push((directive[1..].to_owned(), numbers));
                }
            }
        }
        let body = if self.eat(";") { None } else { Some(self.outline()?) };
        Ok(Function { name, linkage, is_kernel, prototype, tuning, body })
    }
}
