//! A value of all lanes, in the registers that its form calls for.

use smallvec::{SmallVec, smallvec};

use super::text::{Reg, Text, Ty};
use crate::plan::shape::{Form, Lanes};

/// As the last regular lane of a row that has no jump.
pub const NO_JUMP: u64 = u32::MAX as u64;

#[derive(Clone, Debug)]
pub struct Held {
    pub form: Form,
    /// Uniform: a scalar. Varying: a vector. Affine: each row's first value, and then, if the form
    /// jumps, each row's last regular lane as an `i64`.
    pub parts: SmallVec<[Reg; 2]>,
}

impl Held {
    pub fn uniform(scalar: Reg) -> Self {
        Self { form: Form::Uniform, parts: smallvec![scalar] }
    }

    pub fn varying(vector: Reg) -> Self {
        Self { form: Form::Varying, parts: smallvec![vector] }
    }

    pub fn part_types(form: Form, ty: Ty, lanes: Lanes) -> SmallVec<[Ty; 2]> {
        let rows = lanes.rows() as usize;
        match form {
            Form::Uniform => smallvec![ty],
            Form::Varying => smallvec![ty.times(lanes.width)],
            Form::Affine { .. } => {
                let lasts = std::iter::repeat_n(Ty::I64, if form.jumps() { rows } else { 0 });
                std::iter::repeat_n(ty, rows).chain(lasts).collect()
            }
        }
    }

    /// The type of one lane.
    pub fn ty(&self) -> Ty {
        self.parts[0].ty.scalar()
    }

    /// The value in the first lane of a row, unless the form is varying.
    pub fn first(&self, row: u32) -> Reg {
        self.parts[if self.form == Form::Uniform { 0 } else { row as usize }]
    }

    pub fn last_regular_lane(&self, row: u32) -> Option<Reg> {
        self.form.jumps().then(|| self.parts[self.parts.len() / 2 + row as usize])
    }

    /// Whether no row jumps this time.
    pub fn is_regular(&self, text: &mut Text, lanes: Lanes) -> Reg {
        let lasts = (0..lanes.rows()).filter_map(|row| self.last_regular_lane(row));
        lasts.fold(Ty::BOOL.constant(1), |all, last| {
            let is_whole = text.compare_const("icmp uge", last, (lanes.row - 1).into());
            text.binary("and", all, is_whole)
        })
    }

    pub fn vector(&self, text: &mut Text, lanes: Lanes) -> Reg {
        let (stride, jump) = match self.form {
            Form::Varying => return self.parts[0],
            Form::Uniform => return text.splat(self.parts[0], lanes.width),
            Form::Affine { stride, jump } => (stride as u64, jump as u64),
        };
        let spread = |text: &mut Text, scalars: &[Reg]| {
            let rows: Vec<Reg> =
                scalars.iter().map(|&scalar| text.splat(scalar, lanes.row)).collect();
            text.concatenate(&rows)
        };
        let (firsts, lasts) = self.parts.split_at(lanes.rows() as usize);
        let mut vector = spread(text, firsts);
        let positions = (0..lanes.width).map(|lane| u64::from(lane % lanes.row));
        if stride != 0 {
            let steps =
                text.constants(self.ty(), positions.clone().map(|at| at.wrapping_mul(stride)));
            vector = text.binary("add", vector, steps);
        }
        if jump != 0 {
            let (positions, lasts) = (text.constants(Ty::I64, positions), spread(text, lasts));
            let has_jumped = text.compare("icmp ugt", positions, lasts);
            let jumped = text.binary_const("add", vector, jump);
            vector = text.select(has_jumped, jumped, vector);
        }
        vector
    }

    /// The same value in a form that is at least as general.
    pub fn widen(&self, text: &mut Text, lanes: Lanes, form: Form) -> Self {
        match form {
            _ if form == self.form => self.clone(),
            Form::Varying => Self::varying(self.vector(text, lanes)),
            _ => {
                assert_eq!(self.form.line().map(|line| line.0), form.line().map(|line| line.0));
                let firsts = (0..lanes.rows()).map(|row| self.first(row));
                let lasts =
                    (0..lanes.rows()).filter(|_| form.jumps()).map(|_| Ty::I64.constant(NO_JUMP));
                Self { form, parts: firsts.chain(lasts).collect() }
            }
        }
    }
}

/// Stack memory that carries a value between blocks, until LLVM makes registers of it.
#[derive(Clone)]
pub struct Home {
    pub form: Form,
    places: SmallVec<[(Ty, Reg); 2]>,
}

impl Home {
    pub fn new(text: &mut Text, form: Form, ty: Ty, lanes: Lanes) -> Self {
        let types = Held::part_types(form, ty, lanes);
        Self { form, places: types.into_iter().map(|ty| (ty, text.alloca(ty, 1))).collect() }
    }

    pub fn load(&self, text: &mut Text) -> Held {
        Held {
            form: self.form,
            parts: self.places.iter().map(|&(ty, at)| text.load(ty, at)).collect(),
        }
    }

    pub fn store(&self, text: &mut Text, value: &Held) {
        self.places.iter().zip(&value.parts).for_each(|(&(_, at), &part)| text.store(part, at));
    }

    /// Tells LLVM that the old value is not needed any more.
    pub fn forget(&self, text: &mut Text) {
        self.places.iter().for_each(|&(ty, at)| text.store(ty.undef(), at));
    }
}
