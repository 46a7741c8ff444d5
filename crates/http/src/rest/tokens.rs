//! The server's delegation tokens.

use heddle_service::{Authorization, NewToken, TokenManager, audit};
use heddle_wire::messages::Token;

use super::doc::{Root, fields};
use crate::call::{Call, Reply};
use crate::fault::Fault;

const HEADER: &str = "Hadoop-YARN-RM-Delegation-Token";
const ROOT: Root = Root::Bare("delegation-token");

async fn manager(call: &Call) -> Result<TokenManager, Fault> {
    Ok(TokenManager::grant(&call.service, &call.caller).await?)
}

fn token(call: &Call) -> Result<Token, Fault> {
    let text = call.request.headers().get(HEADER).and_then(|value| value.to_str().ok());
    let text = text
        .ok_or_else(|| Fault::bad_request(format!("Header '{HEADER}' containing encoded token not found")))?;
    let token = Token::from_text(text).map_err(|cause| Fault::bad_request(format!("{HEADER}: {cause}")))?;
    call.subject.set(audit::delegation_token(&token));
    Ok(token)
}

pub async fn issue(call: &Call) -> Reply {
    let (by, body) = (manager(call).await?, call.fields("delegation-token")?);
    let renewer = body.text("renewer").unwrap_or_default().trim();
    call.subject.set(format!("renewer {renewer}"));
    let NewToken { token, identifier, expires } = call.service.issue_token(&by, renewer).await?;
    call.answer(ROOT, |doc| {
        fields!(doc;
            "token" => token.to_text(),
            "renewer" => identifier.renewer,
            "owner" => identifier.owner,
            "kind" => token.kind,
            "expiration-time" => expires,
            "max-validity" => identifier.max_date,
        );
    })
}

pub async fn renew(call: &Call) -> Reply {
    let expires = call.service.renew_token(&manager(call).await?, &token(call)?).await?;
    call.answer(ROOT, |doc| doc.put("expiration-time", &expires))
}

pub async fn cancel(call: &Call) -> Reply {
    call.service.cancel_token(&manager(call).await?, &token(call)?).await?;
    super::done()
}
