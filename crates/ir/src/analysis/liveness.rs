//! Which values are still needed when a block starts.

use cranelift_entity::SecondaryMap;

use super::Cfg;
use crate::{Block, Function, Value};

pub struct Liveness {
    live_in: SecondaryMap<Block, Vec<Value>>,
}

impl Liveness {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut users = SecondaryMap::<Value, Vec<Block>>::new();
        for &block in &cfg.order {
            for value in function.uses_in(block) {
                if cfg.defining_block(function, value).is_some_and(|home| home != block) {
                    users[value].push(block);
                }
            }
        }
        let mut live_in = SecondaryMap::<Block, Vec<Value>>::new();
        for (value, users) in users.iter() {
            let home = cfg.defining_block(function, value);
            cfg.walk_back(users.iter().copied(), |block| {
                let is_new = Some(block) != home && live_in[block].last() != Some(&value);
                if is_new {
                    live_in[block].push(value);
                }
                is_new
            });
        }
        Self { live_in }
    }

    /// In rising order, without constants and the block's own parameters.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[block]
    }
}
