//! Tests that run the `heddle` program. They share one binary, since each would take a link of its own.

mod agent;
mod check;
mod console;
mod gangs;
mod life;
mod loadtest;
mod restart;
mod rpc;
mod run;
mod security;
mod support;
mod what_if;
