//! Brings loops into the form that masked execution needs.
//!
//! Each loop gets one latch of its own, where all lanes meet before the next iteration. Each value
//! that outlives a loop leaves it as a block argument, so that a lane keeps the value that it left
//! with while the others go on. `simplify` would undo both.

use warpnest_ir::analysis::{Cfg, Dominators, Liveness, Loops};
use warpnest_ir::passes::{demote_values, promote_variables};
use warpnest_ir::{Builder, Edge, Function, Value};

pub fn close_loops(function: &mut Function) {
    give_own_latches(function);
    pass_results_as_arguments(function);
}

fn give_own_latches(function: &mut Function) {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    for (id, data) in &loops.all {
        if matches!(data.latches[..], [only] if loops.innermost(only) == Some(id)) {
            continue;
        }
        let latch = function.add_block();
        let types = function.types(&function.blocks[data.header].params);
        let args: Vec<Value> = types.into_iter().map(|ty| function.add_param(latch, ty)).collect();
        Builder::new(function, latch).jump(data.header, &args);
        for &from in &data.latches {
            let edges = function.blocks[from].terminator.edges_mut();
            edges.iter_mut().filter(|edge| edge.to == data.header).for_each(|edge| edge.to = latch);
        }
    }
}

fn pass_results_as_arguments(function: &mut Function) {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let liveness = Liveness::new(function, &cfg);
    let mut exits = Vec::new();
    for &from in &cfg.order {
        for (index, to) in function.successors(from).enumerate() {
            let Some(left) = loops.around(from).take_while(|&id| !loops.contains(id, to)).last()
            else {
                continue;
            };
            let mut results = liveness.live_in(to).to_vec();
            results.retain(|&value| loops.defines(left, function, &cfg, value));
            if !results.is_empty() {
                exits.push((from, index, results));
            }
        }
    }

    let variables = demote_values(function, exits.iter().flat_map(|exit| exit.2.clone()));
    for (from, index, results) in exits {
        let landing = function.add_block();
        let Edge { to, mut args } = function.blocks[from].terminator.edges()[index].clone();
        function.blocks[landing].cold = function.blocks[to].cold;
        let types = function.types(&args);
        let onward: Vec<Value> =
            types.into_iter().map(|ty| function.add_param(landing, ty)).collect();
        let mut builder = Builder::new(function, from);
        for result in results {
            builder.block = from;
            args.push(builder.get(variables[&result]));
            builder.block = landing;
            let kept = builder.function.add_param(landing, builder.ty(result));
            builder.set(variables[&result], kept);
        }
        builder.jump(to, &onward);
        function.blocks[from].terminator.edges_mut()[index] = Edge { to: landing, args };
    }
    promote_variables(function);
}
