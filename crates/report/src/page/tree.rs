//! The launch tree, as rows that fold.

use maud::{Markup, html};

use super::duration;
use crate::{LaunchNode, grouped};

pub fn tree(roots: &[LaunchNode]) -> Markup {
    html! {
        p.muted {
            "A row is all launches of one kernel from one line. Its time is summed over its grids, "
            "which may run side by side."
        }
        div.tree {
            div.row.head { span { "Kernel" } span { "Shapes" } span { "Launches" } span { "Time" } }
            @for root in roots { (node(root, 0)) }
        }
    }
}

fn node(launch: &LaunchNode, level: usize) -> Markup {
    html! {
        @if launch.children.is_empty() {
            div.row { (cells(launch, level)) }
        } @else {
            details open {
                summary.row { (cells(launch, level)) }
                @for child in &launch.children { (node(child, level + 1)) }
            }
        }
    }
}

fn cells(launch: &LaunchNode, level: usize) -> Markup {
    let others = launch.count - launch.shapes.iter().map(|(_, count)| count).sum::<u64>();
    html! {
        span.name style={ "--level:" (level) } {
            code { (launch.kernel) }
            small.muted {
                @if let Some(place) = &launch.place { (place) }
                @if launch.deepest as usize > level + 1 {
                    ", down to depth " (grouped(launch.deepest))
                }
                @if launch.is_repeat { "; its children are in the rows under its first one" }
            }
        }
        span {
            @for (shape, count) in &launch.shapes {
                div {
                    code { (shape) }
                    @if *count < launch.count { span.muted { " × " (grouped(*count)) } }
                }
            }
            @if others > 0 { div.muted { "others × " (grouped(others)) } }
        }
        span { (grouped(launch.count)) }
        span { (duration(launch.nanoseconds)) }
    }
}
