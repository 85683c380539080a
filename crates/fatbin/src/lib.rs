//! What a built program carries: fat binaries, cubins and build notes.
