//! The delegation tokens that this server has issued, and the rules of their lives. Time is handed in.

use std::collections::{BTreeMap, HashMap};

use heddle_api::time::iso8601;
use heddle_conf::security::DelegationSettings;
use heddle_policy::Millis;
use heddle_store::{DelegationKey, DelegationKeys, SavedToken, SavedTokens};
use heddle_wire::Message;
use heddle_wire::delegation::RESOURCE_MANAGER;
use heddle_wire::keys::Key;
use heddle_wire::messages::{MasterKey, Token, YarnDelegationTokenIdentifier as Identifier};

pub const MAX_TOKENS_PER_OWNER: usize = 50_000;
pub const MAX_TOKENS: usize = 500_000;
/// A key is kept for as long as its tokens last, so this bounds their number.
const MAX_KEYS: Millis = 100;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("The delegation token is not one of this server's, or has been cancelled or has expired.")]
    Unknown,
    #[error("The delegation token has expired at {}.", iso8601(*.0))]
    Expired(Millis),
    #[error("Delegation Token can be issued, renewed or cancelled only with kerberos authentication")]
    NeedsTicket,
    #[error("{0} is not the token's renewer.")]
    NotRenewer(String),
    #[error("{0} is neither the token's owner nor its renewer.")]
    NotOwner(String),
    #[error(
        "A user may have {MAX_TOKENS_PER_OWNER} delegation tokens, and all users {MAX_TOKENS}. Cancel some."
    )]
    TooMany,
}

#[derive(Clone)]
pub(crate) struct Issued {
    pub identifier: Identifier,
    pub saved: SavedToken,
}

#[derive(Default)]
pub(crate) struct IssuedTokens {
    pub keys: DelegationKeys,
    by_number: BTreeMap<i32, Issued>,
    counts: HashMap<String, usize>,
}

fn signer(DelegationKey { id, bytes, .. }: &DelegationKey) -> Key {
    Key::new(MasterKey { key_id: *id, bytes: bytes.clone() })
}

impl IssuedTokens {
    pub fn restore(SavedTokens { keys, tokens }: SavedTokens) -> Self {
        let mut all = Self { keys, ..Self::default() };
        let read = |saved: SavedToken| {
            Some(Issued { identifier: Identifier::decode(&*saved.identifier).ok()?, saved })
        };
        tokens.into_iter().filter_map(read).for_each(|issued| all.insert(issued));
        all
    }

    pub fn count(&self) -> usize {
        self.by_number.len()
    }

    fn insert(&mut self, issued: Issued) {
        *self.counts.entry(issued.identifier.owner.clone()).or_default() += 1;
        self.by_number.insert(issued.identifier.sequence_number, issued);
    }

    pub fn remove(&mut self, number: i32) {
        let Some(Issued { identifier: Identifier { owner, .. }, .. }) = self.by_number.remove(&number) else {
            return;
        };
        if *self.counts.entry(owner.clone()).and_modify(|count| *count -= 1).or_default() == 0 {
            self.counts.remove(&owner);
        }
    }

    /// `wanted` names the users and says how the owner is known. The rest is filled in.
    pub fn issue(
        &mut self,
        mut wanted: Issued,
        settings: &DelegationSettings,
        now: Millis,
    ) -> Result<(Token, Issued), TokenError> {
        if self.count() >= MAX_TOKENS
            || self.counts.get(&wanted.identifier.owner) >= Some(&MAX_TOKENS_PER_OWNER)
        {
            return Err(TokenError::TooMany);
        }
        let key = self.signing_key(settings, now);
        let next = |number: &i32| Some(number.checked_add(1).unwrap_or(1));
        let mut numbers = std::iter::successors(next(&self.keys.last_sequence_number), next);
        self.keys.last_sequence_number =
            numbers.find(|number| !self.by_number.contains_key(number)).unwrap_or_default();
        let last_day = now.saturating_add(settings.max_lifetime).min(i64::MAX as Millis);
        wanted.identifier = Identifier {
            issue_date: now as i64,
            max_date: last_day as i64,
            sequence_number: self.keys.last_sequence_number,
            master_key_id: key.id(),
            ..wanted.identifier
        };
        let identifier = wanted.identifier.encode_to_vec();
        (wanted.saved.identifier, wanted.saved.expires) =
            (identifier.clone(), now.saturating_add(settings.renew_interval).min(last_day));
        self.insert(wanted.clone());
        Ok((
            Token {
                password: key.sign(&identifier),
                identifier,
                kind: RESOURCE_MANAGER.into(),
                service: String::new(),
            },
            wanted,
        ))
    }

    fn signing_key(&mut self, settings: &DelegationSettings, now: Millis) -> Key {
        let (interval, keys) =
            (settings.key_interval.max(settings.max_lifetime / MAX_KEYS), &mut self.keys.keys);
        if let Some(newest) = keys.last().filter(|newest| now < newest.made_at.saturating_add(interval)) {
            return signer(newest);
        }
        let key = Key::random(keys.last().map_or(1, |newest| newest.id.wrapping_add(1)));
        keys.retain(|old| self.by_number.values().any(|issued| issued.identifier.master_key_id == old.id));
        let expires = now.saturating_add(interval).saturating_add(settings.max_lifetime);
        keys.push(DelegationKey { id: key.id(), bytes: key.master().bytes.clone(), made_at: now, expires });
        key
    }

    /// The token that has this identifier, and the key that gives its password. Nothing is proved yet.
    pub fn find(&self, identifier: &[u8], now: Millis) -> Result<(&Issued, Key), TokenError> {
        let issued =
            Identifier::decode(identifier).ok().and_then(|read| self.by_number.get(&read.sequence_number));
        let issued =
            issued.filter(|issued| issued.saved.identifier == identifier).ok_or(TokenError::Unknown)?;
        let key = self
            .keys
            .keys
            .iter()
            .find(|key| key.id == issued.identifier.master_key_id)
            .ok_or(TokenError::Unknown)?;
        if now > issued.saved.expires {
            Err(TokenError::Expired(issued.saved.expires))
        } else {
            Ok((issued, signer(key)))
        }
    }

    pub fn verify(&self, token: &Token, now: Millis) -> Result<&Issued, TokenError> {
        let (issued, key) = self.find(&token.identifier, now)?;
        key.signed(&token.identifier, &token.password).then_some(issued).ok_or(TokenError::Unknown)
    }

    pub fn prolong(
        &mut self,
        number: i32,
        settings: &DelegationSettings,
        now: Millis,
    ) -> Result<SavedToken, TokenError> {
        let Issued { identifier, saved } = self.by_number.get_mut(&number).ok_or(TokenError::Unknown)?;
        saved.expires = now.saturating_add(settings.renew_interval).min(identifier.max_date as Millis);
        Ok(saved.clone())
    }

    pub fn expired(&self, now: Millis) -> Vec<i32> {
        self.by_number
            .iter()
            .filter(|(_, issued)| now > issued.saved.expires)
            .map(|(&number, _)| number)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Millis = 86_400_000;

    fn issue(all: &mut IssuedTokens, owner: &str, now: Millis) -> Result<(Token, Issued), TokenError> {
        let saved = SavedToken { identifier: Vec::new(), expires: 0, proved: true, other_account: false };
        all.issue(
            Issued { identifier: Identifier { owner: owner.into(), ..Default::default() }, saved },
            &DelegationSettings::default(),
            now,
        )
    }

    #[test]
    fn a_token_lasts_a_day_at_a_time_for_a_week_whatever_keys_come_after_it() {
        let mut all = IssuedTokens::default();
        let (token, _) = issue(&mut all, "ann", 0).unwrap();
        assert_eq!(all.verify(&token, DAY + 1).err(), Some(TokenError::Expired(DAY)));
        for day in 1..=7 {
            issue(&mut all, "bob", day * DAY).unwrap();
            assert_eq!(all.verify(&token, day * DAY).unwrap().identifier.owner, "ann");
            assert_eq!(
                all.prolong(1, &DelegationSettings::default(), day * DAY).unwrap().expires,
                (day + 1).min(7) * DAY
            );
        }
        assert!(all.expired(7 * DAY + 1).contains(&1));
    }

    #[test]
    fn a_key_goes_once_its_last_token_has() {
        let mut all = IssuedTokens::default();
        issue(&mut all, "ann", 0).unwrap();
        issue(&mut all, "ann", DAY).unwrap();
        all.remove(1);
        issue(&mut all, "ann", 2 * DAY).unwrap();
        assert_eq!(Vec::from_iter(all.keys.keys.iter().map(|key| key.id)), [2, 3]);
    }

    #[test]
    fn a_forged_altered_foreign_or_cancelled_token_is_unknown() {
        let mut all = IssuedTokens::default();
        let (token, issued) = issue(&mut all, "ann", 0).unwrap();
        let altered = Identifier { owner: "root".into(), ..issued.identifier }.encode_to_vec();
        let foreign = issue(&mut IssuedTokens::default(), "ann", 0).unwrap().0;
        for bad in [
            Token { password: vec![0; 20], ..token.clone() },
            Token { identifier: altered, ..token.clone() },
            foreign,
        ] {
            assert_eq!(all.verify(&bad, 0).err(), Some(TokenError::Unknown));
        }
        all.remove(1);
        assert_eq!(all.verify(&token, 0).err(), Some(TokenError::Unknown));
    }

    #[test]
    fn one_user_at_the_limit_keeps_nobody_else_from_a_token() {
        let mut all = IssuedTokens::default();
        (0..MAX_TOKENS_PER_OWNER).for_each(|_| drop(issue(&mut all, "ann", 0).unwrap()));
        assert_eq!(issue(&mut all, "ann", 0).err(), Some(TokenError::TooMany));
        assert!(issue(&mut all, "bob", 0).is_ok());
        all.remove(7);
        assert!(issue(&mut all, "ann", 0).is_ok());
    }
}
