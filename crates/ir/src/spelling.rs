//! How PTX spells the IR's modifiers, for lowering and for printing.

use crate::{FloatCompare, Order, Scope, Space};

impl Space {
    /// Without its dot; empty for generic addresses.
    pub fn ptx_name(self) -> &'static str {
        match self {
            Self::Generic => "",
            Self::Global => "global",
            Self::Shared => "shared",
            Self::Local => "local",
            Self::Const => "const",
            Self::Param => "param",
        }
    }

    pub fn from_modifier(name: &str) -> Option<Self> {
        match name {
            "shared::cta" => Some(Self::Shared),
            "param::entry" | "param::func" => Some(Self::Param),
            _ => [Self::Global, Self::Shared, Self::Local, Self::Const, Self::Param]
                .into_iter()
                .find(|space| space.ptx_name() == name),
        }
    }
}

impl Order {
    pub fn ptx_name(self) -> &'static str {
        match self {
            Self::Weak => "weak",
            Self::Volatile => "volatile",
            Self::Relaxed => "relaxed",
            Self::Acquire => "acquire",
            Self::Release => "release",
            Self::AcquireRelease => "acq_rel",
            Self::Sequential => "sc",
        }
    }

    pub fn from_modifier(name: &str) -> Option<Self> {
        use Order::*;
        let all = [Weak, Volatile, Relaxed, Acquire, Release, AcquireRelease, Sequential];
        all.into_iter().find(|order| order.ptx_name() == name)
    }
}

impl Scope {
    pub fn ptx_name(self) -> &'static str {
        match self {
            Self::Block => "cta",
            Self::Cluster => "cluster",
            Self::Device => "gpu",
            Self::System => "sys",
        }
    }

    pub fn from_modifier(name: &str) -> Option<Self> {
        let name = if name == "gl" { "gpu" } else { name };
        let all = [Self::Block, Self::Cluster, Self::Device, Self::System];
        all.into_iter().find(|scope| scope.ptx_name() == name)
    }
}

impl FloatCompare {
    pub fn ptx_name(self) -> &'static str {
        match self {
            Self::Eq => "eq",
            Self::Ne => "ne",
            Self::Lt => "lt",
            Self::Le => "le",
            Self::Gt => "gt",
            Self::Ge => "ge",
            Self::Equ => "equ",
            Self::Neu => "neu",
            Self::Ltu => "ltu",
            Self::Leu => "leu",
            Self::Gtu => "gtu",
            Self::Geu => "geu",
            Self::Num => "num",
            Self::Nan => "nan",
        }
    }
}
