//! Declarations of variables, registers and parameters.

use crate::cursor::{Cursor, Token};
use crate::{
    Initializer, Linkage, Literal, Prototype, Result, Scalar, StateSpace, SymbolAddress, Variable,
};

impl StateSpace {
    pub(crate) fn of_directive(directive: &str) -> Option<Self> {
        Some(match directive {
            ".reg" => Self::Reg,
            ".param" => Self::Param,
            ".local" => Self::Local,
            ".shared" => Self::Shared,
            ".global" => Self::Global,
            ".const" => Self::Const,
            _ => return None,
        })
    }

    /// Whether a variable here outlives a call of the function that declares it.
    pub fn is_static(self) -> bool {
        matches!(self, Self::Shared | Self::Global | Self::Const)
    }
}

impl Cursor<'_> {
    pub fn linkage(&mut self) -> Linkage {
        let linkage = match self.text() {
            ".extern" => Linkage::Extern,
            ".visible" => Linkage::Visible,
            ".weak" | ".common" => Linkage::Weak,
            _ => return Linkage::Private,
        };
        self.advance();
        linkage
    }

    /// A statement that declares one or more names, with its semicolon.
    pub fn variables(&mut self, linkage: Linkage) -> Result<Vec<Variable>> {
        let template = self.specifiers(linkage)?;
        let variables = self.separated(|cursor| cursor.declarator(template.clone()))?;
        self.expect(";")?;
        Ok(variables)
    }

    /// `(results) name (params)`, where either list may be missing.
    pub fn prototype(&mut self) -> Result<(String, Prototype)> {
        let results = self.parameters()?;
        let name = self.name()?.to_owned();
        Ok((name, Prototype { results, params: self.parameters()? }))
    }

    fn parameters(&mut self) -> Result<Vec<Variable>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        self.list(")", |cursor| {
            let template = cursor.specifiers(Linkage::Private)?;
            cursor.declarator(template)
        })
    }

    /// All that stands before the names, as a variable of one element.
    fn specifiers(&mut self, linkage: Linkage) -> Result<Variable> {
        let space = StateSpace::of_directive(self.text());
        let space = space.ok_or_else(|| self.expected("a declaration"))?;
        self.advance();
        let (mut scalar, mut lanes, mut align, mut managed) = (None, 1, 1u32, false);
        while self.token == Token::Directive {
            match self.advance() {
                ".align" => align = self.count()?,
                ".v2" => lanes = 2,
                ".v4" => lanes = 4,
                ".attribute" => managed |= self.attribute()?,
                ".ptr" => self.skip_pointee()?,
                // Texture and surface references are handles, for want of a layout.
                ".texref" | ".surfref" | ".samplerref" => scalar = Scalar::named("u64"),
                other => {
                    let unknown = || self.error(format!("`{other:.60}` is not a known type"));
                    scalar = Some(Scalar::named(&other[1..]).ok_or_else(unknown)?);
                }
            }
        }
        let scalar = scalar.ok_or_else(|| self.expected("a type"))?;
        if !align.is_power_of_two() {
            return Err(self.error("an alignment must be a power of two"));
        }
        let bytes = scalar.bytes() * lanes;
        Ok(Variable {
            name: String::new(),
            linkage,
            space,
            scalar,
            lanes,
            is_array: false,
            bytes: bytes.into(),
            align: align.max(bytes),
            family: None,
            managed,
            initial: Vec::new(),
        })
    }

    /// What follows `.attribute`; true if it includes `.managed`.
    pub fn attribute(&mut self) -> Result<bool> {
        self.expect("(")?;
        let names = self.list(")", |cursor| {
            let name = cursor.take(Token::Directive, "an attribute")?;
            if cursor.eat("(") {
                cursor.skip_past(")")?;
            }
            Ok(name)
        })?;
        Ok(names.contains(&".managed"))
    }

    /// What follows `.ptr` describes the memory pointed to, not the parameter.
    fn skip_pointee(&mut self) -> Result<()> {
        if StateSpace::of_directive(self.text()).is_some() {
            self.advance();
        }
        if self.eat(".align") {
            self.count::<u32>()?;
        }
        Ok(())
    }

    fn declarator(&mut self, mut variable: Variable) -> Result<Variable> {
        variable.name = self.name()?.to_owned();
        if self.eat("<") {
            variable.family = Some(self.count()?);
            self.expect(">")?;
        }
        while self.eat("[") {
            let length = if self.text() == "]" { 0 } else { self.integer()? as u64 };
            let bytes = variable.bytes.checked_mul(length).filter(|&bytes| bytes < 1 << 48);
            variable.bytes = bytes.ok_or_else(|| self.error("the array is too large"))?;
            variable.is_array = true;
            self.expect("]")?;
        }
        if self.eat("=") {
            self.initializer(&mut variable.initial)?;
            let given = variable.initial.len() as u64 * u64::from(variable.scalar.bytes());
            if variable.bytes == 0 {
                variable.bytes = given;
            } else if given > variable.bytes {
                return Err(self.error("more initial values than elements"));
            }
        }
        Ok(variable)
    }

    fn initializer(&mut self, scalars: &mut Vec<Initializer>) -> Result<()> {
        if self.eat("{") {
            self.nested(|cursor| cursor.list("}", |cursor| cursor.initializer(scalars)))?;
            return Ok(());
        }
        if self.token == Token::Word {
            scalars.push(self.symbol_address(None)?);
            return Ok(());
        }
        match self.constant()? {
            Literal::Int(mask) if mask != 0 && self.eat("(") => {
                scalars.push(self.symbol_address(Some((mask.trailing_zeros() / 8) as u8))?);
                self.expect(")")?;
            }
            literal => scalars.push(Initializer::Literal(literal)),
        }
        Ok(())
    }

    /// `name+4` or `generic(name)+4`
    fn symbol_address(&mut self, byte: Option<u8>) -> Result<Initializer> {
        let mut symbol = self.name()?;
        if symbol == "generic" && self.eat("(") {
            symbol = self.name()?;
            self.expect(")")?;
        }
        let addend = self.addend()?.unwrap_or(0);
        Ok(Initializer::Address(Box::new(SymbolAddress { symbol: symbol.into(), addend, byte })))
    }
}
