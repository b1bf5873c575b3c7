//! What a model is shown about a proposed call.
