//! PostgreSQL, by a URL.

use std::error::Error;
use std::time::Duration;

use bytes::BytesMut;
use heddle_conf::HistorySettings;
use heddle_security::{secret_file, tls};
use postgres::config::{Host, SslMode};
use postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Database, IntoValue, Row, Value};
use crate::error::{HistoryError, Outcome};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(30);
/// How much of each table is read to estimate its size.
const SAMPLE_BYTES: f64 = 16e6;

fn is_local(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "localhost" || name.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

pub(super) fn connect(url: &str, settings: &HistorySettings) -> Outcome<Client> {
    let mut config: Config = url.parse().map_err(|_| HistoryError::Url)?;
    if let Some(file) = &settings.password_file {
        config.password(secret_file::read(file)?.trim_end_matches(['\r', '\n']));
    }
    // `prefer` protects nothing, and would fail on the self-signed certificate that Debian's server comes with.
    if config.get_ssl_mode() == SslMode::Prefer {
        config.ssl_mode(if config.get_hosts().iter().all(is_local) {
            SslMode::Disable
        } else {
            SslMode::Require
        });
    }
    config.connect_timeout(CONNECT_TIMEOUT).keepalives_idle(SILENCE).tcp_user_timeout(SILENCE);
    let mut client =
        config.connect(MakeRustlsConnect::new(tls::stream_client(&settings.authorities, None)?))?;
    // A frozen leader must not keep its locks from the next one.
    client
        .batch_execute("SET idle_in_transaction_session_timeout = '30s'; SET statement_timeout = '5min'")?;
    Ok(client)
}

#[derive(Debug)]
struct Parameter<'a>(&'a Value);

impl ToSql for Parameter<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self.0 {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(number) => number.to_sql_checked(kind, out),
            Value::Real(number) => number.to_sql_checked(kind, out),
            Value::Text(text) => text.to_sql_checked(kind, out),
            Value::Blob(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

fn bound<T>(parameters: &[Value], call: impl FnOnce(&[&(dyn ToSql + Sync)]) -> T) -> T {
    let parameters = Vec::from_iter(parameters.iter().map(Parameter));
    call(&Vec::from_iter(parameters.iter().map(|it| it as _)))
}

fn read(row: &postgres::Row) -> Outcome<Row> {
    let value = |(at, column): (usize, &postgres::Column)| match *column.type_() {
        Type::INT8 => row.try_get(at).map(Option::<i64>::into_value),
        Type::FLOAT8 => row.try_get(at).map(Option::<f64>::into_value),
        Type::BYTEA => row.try_get(at).map(Option::<Vec<u8>>::into_value),
        _ => row.try_get(at).map(Option::<&str>::into_value),
    };
    Ok(Row(row.columns().iter().enumerate().map(value).collect::<Result<Vec<_>, _>>()?.into_iter()))
}

impl Database for Client {
    fn script(&mut self, sql: &str) -> Outcome {
        Ok(self.batch_execute(sql)?)
    }

    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Outcome<u64> {
        Ok(bound(parameters, |parameters| Client::execute(self, sql, parameters))?)
    }

    fn query(&mut self, sql: &str, parameters: &[Value]) -> Outcome<Vec<Row>> {
        bound(parameters, |parameters| Client::query(self, sql, parameters))?.iter().map(read).collect()
    }

    fn rows_at_once(&self) -> usize {
        500
    }

    fn translate(&self, script: &str) -> String {
        script.replace(" WITHOUT ROWID", "").replace("BLOB", "BYTEA")
    }

    /// Its files do not shrink when rows are deleted, so the rows are sampled. Indexes take about half as much again.
    fn bytes(&mut self, tables: &[&str]) -> Outcome<u64> {
        tables.iter().try_fold(0, |sum, table| {
            let file: i64 =
                self.query_one(&format!("SELECT pg_relation_size('{table}')"), &[])?.try_get(0)?;
            let percent = (100.0 * SAMPLE_BYTES / file as f64).min(100.0);
            let sql = format!(
                "SELECT COALESCE(SUM(pg_column_size(t.*)), 0) FROM {table} t TABLESAMPLE SYSTEM ({percent})"
            );
            let sampled: i64 = self.query_one(&sql, &[])?.try_get(0)?;
            Ok(sum + (sampled as f64 * 150.0 / percent) as u64)
        })
    }
}
