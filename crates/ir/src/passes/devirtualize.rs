//! Turns indirect calls into a choice among direct ones. The whole program is known, so the
//! candidates are the functions of the right signature whose address is taken.

use crate::{Edge, FuncId, Module, Op, Terminator};

/// A call through any other pointer traps.
pub fn devirtualize(module: &mut Module) {
    let declarations = &module.symbols.functions;
    let is_candidate =
        |id: &FuncId| declarations[*id].address_taken && declarations[*id].kernel.is_none();
    let candidates: Vec<FuncId> = module.functions.keys().copied().filter(is_candidate).collect();
    for function in module.functions.values_mut() {
        function.rewrite(|builder, inst| {
            let Op::CallIndirect(signature) = &inst.op else { return None };
            let start = builder.block;
            let [stray, join] = [(); 2].map(|()| builder.function.add_block());
            let mut cases = Vec::new();
            for &callee in
                candidates.iter().filter(|&&id| declarations[id].signature == **signature)
            {
                builder.block = builder.function.add_block();
                cases.push((callee.address(), Edge::from(builder.block)));
                let results = builder.inst(Op::Call(callee), &inst.args[1..], &signature.results);
                builder.jump(join, &results);
            }
            builder.block = stray;
            builder.terminate(Terminator::Trap);
            builder.block = start;
            builder.switch(inst.args[0], &cases, &stray.into());
            builder.block = join;
            Some(signature.results.iter().map(|&ty| builder.function.add_param(join, ty)).collect())
        });
    }
}
