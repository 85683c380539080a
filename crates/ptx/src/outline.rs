//! A quick walk over a function's body that finds its end and the symbols that it uses.
//!
//! It needs only balanced braces and readable declarations of static variables, so an instruction
//! that cannot be parsed is not noticed until the function is needed.

use std::collections::BTreeSet;

use crate::cursor::{Cursor, Token};
use crate::{Outline, Result, StateSpace};

#[derive(Default)]
struct Names<'t> {
    declared: BTreeSet<&'t str>,
    called: BTreeSet<&'t str>,
    mentioned: BTreeSet<&'t str>,
}

impl<'t> Cursor<'t> {
    pub fn outline(&mut self) -> Result<Outline> {
        let mut outline = Outline { start: self.offset(), ..Outline::default() };
        let mut names = Names::default();
        self.expect("{")?;
        let mut depth = 1usize;
        while depth > 0 {
            match (self.token, self.text()) {
                (Token::End, _) => return Err(self.expected("`}`")),
                (Token::Word, _) => self.outline_instruction(&mut names, &mut outline, &mut depth),
                (Token::Directive, _) => self.outline_directive(&mut names, &mut outline)?,
                _ => match self.advance() {
                    "{" => depth += 1,
                    "}" => depth -= 1,
                    "@" => {
                        self.eat("!");
                        self.advance();
                    }
                    _ => {}
                },
            }
        }
        let foreign = |set: &BTreeSet<&str>| -> Vec<String> {
            set.difference(&names.declared).map(|&name| name.to_owned()).collect()
        };
        outline.calls_indirectly |= !names.called.is_disjoint(&names.declared);
        outline.callees = foreign(&names.called);
        outline.mentions = foreign(&names.mentioned);
        Ok(outline)
    }

    fn outline_directive(&mut self, names: &mut Names<'t>, outline: &mut Outline) -> Result<()> {
        let linkage = self.linkage();
        let space = StateSpace::of_directive(self.text());
        if space.is_some_and(StateSpace::is_static) {
            outline.variables.extend(self.variables(linkage)?);
        } else if self.eat(".loc") {
            outline.first_line.get_or_insert(self.loc()?.0);
        } else {
            while self.token != Token::End && !matches!(self.text(), ";" | "{" | "}") {
                if space.is_some() && self.token == Token::Word {
                    names.declared.insert(self.text());
                }
                self.advance();
            }
        }
        Ok(())
    }

    /// An instruction or a label.
    fn outline_instruction(
        &mut self,
        names: &mut Names<'t>,
        outline: &mut Outline,
        depth: &mut usize,
    ) {
        let mnemonic = self.advance();
        outline.unaligned_barriers |=
            mnemonic.starts_with("barrier.") && !mnemonic.contains(".aligned");
        let mut awaits_callee = mnemonic.split('.').next() == Some("call");
        let mut in_list = false;
        while self.token != Token::End && *depth > 0 {
            let is_name = self.token == Token::Word;
            match self.advance() {
                ";" | ":" => return,
                "{" => *depth += 1,
                "}" => *depth -= 1,
                bracket @ ("(" | ")") => in_list = bracket == "(",
                name if is_name && awaits_callee && !in_list => {
                    awaits_callee = false;
                    outline.calls_indirectly |= name.starts_with('%');
                    names.called.insert(name);
                }
                name if is_name && !name.starts_with('%') => {
                    names.mentioned.insert(name);
                }
                _ => {}
            }
        }
    }
}
