//! Tokens, TLS, ACLs, the audit log and the limits of the web port.

mod accounts;
mod audit;
mod house;
mod limits;
mod tls;
mod tokens;
