//! The control-flow graph of a function's reachable blocks.

use cranelift_entity::SecondaryMap;

use crate::{Block, Function, Inst, Value, ValueDef};

pub struct Cfg {
    /// Reverse postorder.
    pub order: Vec<Block>,
    ranks: SecondaryMap<Block, Option<u32>>,
    predecessors: SecondaryMap<Block, Vec<Block>>,
    homes: SecondaryMap<Inst, Option<Block>>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let mut cfg = Self {
            order: function.reverse_postorder(),
            ranks: SecondaryMap::new(),
            predecessors: SecondaryMap::new(),
            homes: SecondaryMap::new(),
        };
        for (rank, &block) in (0..).zip(&cfg.order) {
            cfg.ranks[block] = Some(rank);
            for successor in function.successors(block) {
                cfg.predecessors[successor].push(block);
            }
            for &inst in &function.blocks[block].insts {
                cfg.homes[inst] = Some(block);
            }
        }
        cfg
    }

    /// A block's place in [`Self::order`]; `None` if it cannot be reached.
    pub fn rank(&self, block: Block) -> Option<u32> {
        self.ranks[block]
    }

    /// One entry for each edge.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[block]
    }

    pub fn block_of(&self, inst: Inst) -> Option<Block> {
        self.homes[inst]
    }

    /// `None` for a constant.
    pub fn defining_block(&self, function: &Function, value: Value) -> Option<Block> {
        match function.def(value) {
            ValueDef::Result(inst) => self.block_of(inst),
            ValueDef::Param(block) => Some(block),
            ValueDef::Const(_) | ValueDef::Undef => None,
        }
    }

    /// The values that edges pass for a block parameter; none for any other value.
    pub fn incoming(&self, function: &Function, param: Value) -> Vec<Value> {
        let ValueDef::Param(block) = function.def(param) else { return Vec::new() };
        let index = function.blocks[block].params.iter().position(|&other| other == param);
        let edges = self
            .predecessors(block)
            .iter()
            .flat_map(|&from| function.blocks[from].terminator.edges());
        edges.filter(|edge| edge.to == block).filter_map(|edge| Some(edge.args[index?])).collect()
    }

    /// Walks edges backwards from `starts`, going on from each block for which `enter` is true.
    /// `enter` must turn down a block that it has seen.
    pub fn walk_back(
        &self,
        starts: impl IntoIterator<Item = Block>,
        mut enter: impl FnMut(Block) -> bool,
    ) {
        let mut pending: Vec<Block> = starts.into_iter().collect();
        while let Some(block) = pending.pop() {
            if enter(block) {
                pending.extend(self.predecessors(block));
            }
        }
    }
}
