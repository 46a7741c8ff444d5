//! `mapreduce_shuffle`: serves the output of maps to reducers, until their application ends.

mod outputs;
mod request;

use std::io;
use std::sync::Arc;

use actix_web::{App, HttpServer, web};
use dashmap::DashMap;
use heddle_conf::{Address, ShuffleSettings};
use heddle_policy::AppId;
use heddle_wire::keys::Key;
use heddle_wire::messages::{MasterKey, Token};
use outputs::Outputs;
use tokio::sync::Semaphore;

use crate::aux_service::{AuxService, AuxServiceError};
use crate::context::{AppOwner, NmContext};

pub struct Shuffle(Arc<State>);

struct State {
    settings: ShuffleSettings,
    /// The one that it listens on, which reducers sign.
    port: u16,
    context: Arc<NmContext>,
    jobs: DashMap<AppId, Arc<Job>>,
    replies: Arc<Semaphore>,
}

struct Job {
    key: Key,
    outputs: Outputs,
}

impl Shuffle {
    pub async fn start(context: &Arc<NmContext>, settings: &ShuffleSettings) -> io::Result<Self> {
        let bind_host = context.bind_host.clone();
        let address = Address::plain(&bind_host, settings.port);
        let listener = heddle_web::listen(&address).await.map_err(|cause| {
            io::Error::other(format!("cannot listen on {address} (mapreduce.shuffle.port): {cause}"))
        })?;
        let state = web::Data::new(State {
            settings: settings.clone(),
            port: listener.local_addr()?.port(),
            context: context.clone(),
            jobs: DashMap::new(),
            replies: Arc::new(Semaphore::new(settings.max_replies.unwrap_or(Semaphore::MAX_PERMITS))),
        });
        let shuffle = Self(state.clone().into_inner());
        let app = move || App::new().app_data(state.clone()).default_service(web::to(request::answer));
        let server = HttpServer::new(app).workers(1).keep_alive(settings.keep_alive_for).disable_signals();
        let server = match &settings.certificate {
            Some(certificate) => {
                server.listen_rustls_0_23(listener, heddle_security::tls::server(certificate)?)
            }
            None => server.listen(listener),
        };
        actix::spawn(server?.run());
        Ok(shuffle)
    }
}

impl AuxService for Shuffle {
    fn name(&self) -> &'static str {
        ShuffleSettings::SERVICE
    }

    fn metadata(&self) -> Vec<u8> {
        i32::from(self.0.port).to_be_bytes().into()
    }

    fn start_app(&self, app: AppId, owner: &AppOwner, data: &[u8]) -> Result<(), AuxServiceError> {
        let token = Token::read_writable(data).map_err(AuxServiceError::DamagedJobToken)?;
        // A later attempt of the job may bring another secret.
        if self.0.jobs.get(&app).is_none_or(|job| job.key.master().bytes != token.password) {
            let folders = self.0.context.layout.app_dirs(&owner.user, app).collect();
            let key = Key::new(MasterKey { key_id: 0, bytes: token.password });
            self.0
                .jobs
                .insert(app, Arc::new(Job { key, outputs: Outputs::new(folders, owner.account.clone()) }));
        }
        Ok(())
    }

    fn stop_app(&self, app: AppId) {
        self.0.jobs.remove(&app);
    }
}
