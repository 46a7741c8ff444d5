//! The calls into GSSAPI (RFC 2744, and MIT's credential stores). All of Heddle's unsafe code is here.
//!
//! Every pointer that is passed in is null, or borrowed for the length of the call. Every handle or buffer that comes
//! back has one owner, which releases it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use crate::Error;

const LIBRARY: &str = "libgssapi_krb5.so.2";
const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const INDEFINITE: u32 = u32::MAX;
const MUTUAL: u32 = 2;
/// Detection of replayed and reordered messages, encryption, and signing.
const PROTECTED: u32 = 4 | 8 | 16 | 32;
const ANONYMOUS: u32 = 64;

const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// What Windows calls it.
const KERBEROS_OF_MICROSOFT: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

type Handle = *mut c_void;

/// Bytes that are lent to the library.
#[repr(C)]
struct Input<'a>(usize, *const u8, PhantomData<&'a [u8]>);

/// Bytes that the library has allocated.
#[repr(C)]
struct Output(usize, *mut u8);

#[repr(C)]
struct Oid(u32, *const u8);

#[repr(C)]
struct OidSet(usize, *const Oid);

#[repr(C)]
struct StoreEntry(*const c_char, *const c_char);

#[repr(C)]
struct Store(u32, *const StoreEntry);

/// Each function takes a place for its minor status first, and returns its major status.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        struct Library {
            $($name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)*
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the types are those of gssapi.h, and the library is never unloaded.
            unsafe {
                let loaded = libloading::Library::new(LIBRARY)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Output);
    gss_release_buffer(*mut Output);
    gss_import_name(*const Input, *const Oid, *mut Handle);
    gss_canonicalize_name(Handle, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Output, *mut *const Oid);
    gss_release_name(*mut Handle);
    gss_acquire_cred_from(Handle, u32, *const OidSet, c_int, *const Store, *mut Handle, *mut Handle, *mut u32);
    gss_inquire_cred(Handle, *mut Handle, *mut u32, *mut c_int, *mut Handle);
    gss_release_cred(*mut Handle);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Input, *mut *const Oid, *mut Output,
        *mut u32, *mut u32
    );
    gss_accept_sec_context(
        *mut Handle, Handle, *const Input, Handle, *mut Handle, *mut *const Oid, *mut Output, *mut u32, *mut u32,
        *mut Handle
    );
    gss_delete_sec_context(*mut Handle, *mut Output);
    gss_wrap(Handle, c_int, u32, *const Input, *mut c_int, *mut Output);
    gss_unwrap(Handle, *const Input, *mut Output, *mut c_int, *mut u32);
}

fn library() -> Result<&'static Library, Error> {
    static LOADED: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(load);
    LOADED.as_ref().map_err(|cause| Error::NoLibrary(cause.to_string()))
}

/// Yields whether the step was the last. A replayed or reordered message has a status of its own, and so fails.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let (function, mut minor) = (library()?.$name, 0);
        // SAFETY: see the head of the module.
        match unsafe { function(&mut minor, $($argument),*) } {
            COMPLETE => Ok(true),
            CONTINUE_NEEDED => Ok(false),
            major => Err(describe(major, minor)),
        }
    }};
}

fn describe(major: u32, minor: u32) -> Error {
    let text = |status, kind| {
        let (function, mut text) = (library().ok()?.gss_display_status, Output::empty());
        // SAFETY: see the head of the module.
        (unsafe { function(&mut 0, status, kind, null(), &mut 0, &mut text) } == COMPLETE)
            .then(|| text.text())
    };
    // A mechanism that has nothing to add says "Success".
    let of_mechanism = Some(minor).filter(|&minor| minor != 0).and_then(|minor| text(minor, 2));
    let text = of_mechanism.filter(|text| text != "Success").or_else(|| text(major, 1));
    Error::Library { code: minor as i32, text: text.unwrap_or_default() }
}

macro_rules! released_by {
    ($kind:ident: $name:ident(|$it:ident| $($argument:expr),*)) => {
        impl Drop for $kind {
            fn drop(&mut self) {
                let $it = self;
                if let Ok(library) = library() {
                    // SAFETY: it is released once, and the library allows for one that was never filled in.
                    unsafe { (library.$name)(&mut 0, $($argument),*) };
                }
            }
        }
    };
}

released_by!(Output: gss_release_buffer(|it| it));
released_by!(Name: gss_release_name(|it| &mut it.0));
released_by!(Credential: gss_release_cred(|it| &mut it.0));
released_by!(Context: gss_delete_sec_context(|it| &mut it.0, null_mut()));

// SAFETY: no handle is tied to a thread. Only a name, which is never changed, is used through a shared reference by
// two threads at once: a credential is not `Sync`, and a context is used only through `&mut`.
unsafe impl Send for Name {}
unsafe impl Sync for Name {}
unsafe impl Send for Credential {}
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

fn input(bytes: &[u8]) -> Input<'_> {
    Input(bytes.len(), bytes.as_ptr(), PhantomData)
}

fn oid(bytes: &'static [u8]) -> Oid {
    Oid(bytes.len() as u32, bytes.as_ptr())
}

impl Output {
    fn empty() -> Self {
        Self(0, null_mut())
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the library has written that many bytes there, and they last until `drop`.
        if self.1.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.1, self.0) } }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}

pub struct Name(Handle);

impl Name {
    pub fn of_principal(text: &str) -> Result<Self, Error> {
        Self::import(text, PRINCIPAL_NAME)
    }

    /// `SERVICE@HOST`, or for an acceptor just `SERVICE`, which stands for every host in its keytab.
    pub fn of_service(text: &str) -> Result<Self, Error> {
        Self::import(text, SERVICE_NAME)
    }

    fn import(text: &str, kind: &'static [u8]) -> Result<Self, Error> {
        let mut name = Self(null_mut());
        call!(gss_import_name(&input(text.as_bytes()), &oid(kind), &mut name.0))?;
        Ok(name)
    }

    /// With its realm.
    pub fn in_full(&self) -> Result<String, Error> {
        let (mut full, mut text) = (Self(null_mut()), Output::empty());
        call!(gss_canonicalize_name(self.0, &oid(KERBEROS), &mut full.0))?;
        call!(gss_display_name(full.0, &mut text, null_mut()))?;
        // Replacing bad bytes would give two principals one name.
        String::from_utf8(text.bytes().into())
            .map_err(|_| Error::Refused("the principal's name is not UTF-8"))
    }
}

#[derive(Clone, Copy)]
pub enum Usage {
    Initiate = 1,
    Accept = 2,
}

pub struct Credential(Handle);

impl Credential {
    /// An empty `store` stands for the environment's ticket cache. With a client's keytab it may ask the KDC.
    pub fn acquire(name: Option<&Name>, usage: Usage, store: &[(&CStr, CString)]) -> Result<Self, Error> {
        let entries: Vec<_> =
            store.iter().map(|(key, value)| StoreEntry(key.as_ptr(), value.as_ptr())).collect();
        let store = Store(entries.len() as u32, entries.as_ptr());
        let store = if entries.is_empty() { null() } else { &raw const store };
        let mechanisms = [oid(KERBEROS), oid(SPNEGO)];
        let mechanisms = OidSet(if matches!(usage, Usage::Accept) { 2 } else { 1 }, mechanisms.as_ptr());
        let (name, mut own) = (name.map_or(null_mut(), |name| name.0), Self(null_mut()));
        let (usage, unwanted) = (usage as c_int, null_mut());
        call!(gss_acquire_cred_from(
            name,
            INDEFINITE,
            &mechanisms,
            usage,
            store,
            &mut own.0,
            unwanted,
            null_mut()
        ))?;
        Ok(own)
    }

    pub fn name(&self) -> Result<Name, Error> {
        let mut name = Name(null_mut());
        call!(gss_inquire_cred(self.0, &mut name.0, null_mut(), null_mut(), null_mut()))?;
        Ok(name)
    }
}

/// The keys and sequence numbers that two ends share once a ticket has been shown.
pub struct Context(Handle);

impl Context {
    /// Returns the token for the server. It may ask the KDC.
    pub(crate) fn initiate(credential: &Credential, target: &Name) -> Result<(Self, Vec<u8>), Error> {
        let mut context = Self(null_mut());
        let (token, _) = context.step(credential.0, target, &[])?;
        Ok((context, token))
    }

    /// Checks the server's answer to the first token, which only the target could have made.
    pub(crate) fn confirm(&mut self, target: &Name, answer: &[u8]) -> Result<(), Error> {
        let (_, is_complete) = self.step(null_mut(), target, answer)?;
        is_complete.then_some(()).ok_or(Error::Refused("the server has not proved who it is"))
    }

    fn step(&mut self, credential: Handle, target: &Name, answer: &[u8]) -> Result<(Vec<u8>, bool), Error> {
        let (mut token, mut flags) = (Output::empty(), 0);
        let is_last = call!(gss_init_sec_context(
            credential,
            &mut self.0,
            target.0,
            &oid(KERBEROS),
            MUTUAL | PROTECTED,
            0,
            null_mut(),
            &input(answer),
            null_mut(),
            &mut token,
            &mut flags,
            null_mut(),
        ))?;
        Ok((token.bytes().into(), is_last && flags & MUTUAL != 0))
    }

    /// Takes a Kerberos token, bare or within SPNEGO. Returns the client's name and the answer for it.
    pub(crate) fn accept(credential: &Credential, token: &[u8]) -> Result<(Self, Name, Vec<u8>), Error> {
        let (mut context, mut client, mut answer) = (Self(null_mut()), Name(null_mut()), Output::empty());
        let (mut mechanism, mut flags) = (null::<Oid>(), 0);
        let is_complete = call!(gss_accept_sec_context(
            &mut context.0,
            credential.0,
            &input(token),
            null_mut(),
            &mut client.0,
            &mut mechanism,
            &mut answer,
            &mut flags,
            null_mut(),
            null_mut(),
        ))?;
        // SAFETY: it is null, or points to an identifier that lasts at least as long as the context.
        let mechanism =
            unsafe { mechanism.as_ref().map(|it| std::slice::from_raw_parts(it.1, it.0 as usize)) };
        if !is_complete || !matches!(mechanism, Some(KERBEROS | KERBEROS_OF_MICROSOFT)) {
            return Err(Error::Refused("the token holds no Kerberos ticket"));
        }
        if flags & ANONYMOUS != 0 {
            return Err(Error::Refused("the ticket is anonymous"));
        }
        Ok((context, client, answer.bytes().into()))
    }

    pub fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>, Error> {
        let (mut wrapped, mut is_encrypted) = (Output::empty(), 0);
        call!(gss_wrap(self.0, encrypts.into(), 0, &input(message), &mut is_encrypted, &mut wrapped))?;
        Self::check_encryption(encrypts, is_encrypted).map(|()| wrapped.bytes().into())
    }

    pub fn unwrap(&mut self, wrapped: &[u8], needs_encryption: bool) -> Result<Vec<u8>, Error> {
        let (mut message, mut is_encrypted) = (Output::empty(), 0);
        call!(gss_unwrap(self.0, &input(wrapped), &mut message, &mut is_encrypted, null_mut()))?;
        Self::check_encryption(needs_encryption, is_encrypted).map(|()| message.bytes().into())
    }

    fn check_encryption(is_needed: bool, is_encrypted: c_int) -> Result<(), Error> {
        (!is_needed || is_encrypted != 0).then_some(()).ok_or(Error::Refused("the message is not encrypted"))
    }
}
