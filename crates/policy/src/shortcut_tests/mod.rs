//! The shortcuts must change no decision, and must keep the work flat as a backlog grows.

mod growth;
mod rig;
mod same_decisions;
