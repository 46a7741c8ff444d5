//! `heddle explain`

use console::style;
use heddle_api::model::Explanation;
use heddle_api::text::{plain, span};
use heddle_policy::AppId;

use super::Done;
use super::client::Target;
use super::text::paragraph;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as application_1700000000000_0001
    app: AppId,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: Arguments) -> Done {
    let client = arguments.target.connect()?;
    client.show(&client.api.get(&["apps", &arguments.app.to_string(), "explain"], &[])?, words)
}

fn words(why: &Explanation) -> String {
    let mut out = plain(&format!("{} of {} is {} in {}", why.app, why.user, why.state, why.queue));
    out += &match why.waiting {
        true => format!(", and has waited {}.\n", span(why.waiting_millis)),
        false => format!(".\n{}\n", paragraph(&why.summary, "  ")),
    };
    for wait in &why.waits {
        let code = style(plain(&wait.reason)).bold();
        out += &format!(
            "\n{}  {}\n",
            if wait.can_ever_run { code.yellow() } else { code.red() },
            plain(&wait.headline)
        );
        out.extend(wait.facts().map(|(name, value)| format!("  {name:<15}{}\n", plain(&value))));
    }
    out.extend(
        why.notes().into_iter().map(|(title, note)| format!("\n{}: {}\n", style(title).bold(), plain(&note))),
    );
    out
}
