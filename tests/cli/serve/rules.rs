//! The user's own rules for proposed calls.
