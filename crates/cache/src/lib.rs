//! Files cached by content, shared safely between processes.
