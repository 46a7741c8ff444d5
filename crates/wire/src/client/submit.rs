//! The calls of the client protocol that start an application with an unmanaged ApplicationMaster.

use std::time::Duration;

use tokio::time::sleep;

use super::{CallError, RmProxy};
use crate::messages as pb;
use crate::protocols::client::{GetApplicationReport, GetNewApplication, SubmitApplication};

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    #[error(transparent)]
    Call(#[from] CallError),
    /// The submission was taken, but the application has ended or has no token.
    #[error("submitApplication at {address}: {diagnostics}")]
    NoToken { address: String, diagnostics: String },
}

impl RmProxy {
    pub async fn new_application(&mut self) -> Result<pb::ApplicationId, CallError> {
        Ok(self.call::<GetNewApplication>(&pb::Empty {}).await?.application_id)
    }

    pub async fn application_report(
        &mut self,
        application_id: pb::ApplicationId,
    ) -> Result<pb::ApplicationReport, CallError> {
        let request = pb::GetApplicationReportRequest { application_id };
        Ok(self.call::<GetApplicationReport>(&request).await?.application_report)
    }

    /// Submits `context` with an unmanaged AM, and returns the AM's token from the application's report.
    ///
    /// Hadoop issues the token some time after it has answered. With `poll`, the report is read at that
    /// interval until it has one.
    pub async fn submit_unmanaged(
        &mut self,
        context: pb::ApplicationSubmissionContext,
        poll: Option<Duration>,
    ) -> Result<pb::Token, SubmitError> {
        let id = context.application_id;
        let application_submission_context =
            pb::ApplicationSubmissionContext { unmanaged_am: true, ..context };
        self.call::<SubmitApplication>(&pb::SubmitApplicationRequest { application_submission_context })
            .await?;
        loop {
            let report = self.application_report(id).await?;
            let is_live = report.final_application_status() == pb::FinalApplicationStatus::Undefined;
            match (report.am_rm_token, poll) {
                (Some(token), _) if is_live => return Ok(token),
                (None, Some(interval)) if is_live => sleep(interval).await,
                _ => {
                    let address = self.address().to_owned();
                    return Err(SubmitError::NoToken { address, diagnostics: report.diagnostics });
                }
            }
        }
    }
}
