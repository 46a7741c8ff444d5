//! An application's requests, grants and ends, in a few bytes each, so that its work can be replayed later.
//!
//! The bytes are stored. Each event is a tag, the milliseconds since the one before, and its fields, all as varints.

use crate::container::Container;
use crate::request::{ANY, Ask, AskKey};
use crate::resources::MAX_KINDS;
use crate::{Millis, Name, Resources};

const CALL: u8 = 0;
const END: u8 = 1;
const PREEMPTED: u8 = 2;
const RESTART: u8 = 3;
const AM_GRANT: u8 = 4;
/// A grant of a new shape. The tags after it name the recent shapes.
const GRANT: u8 = 5;
const RECENT_SHAPES: usize = 8;

/// A container's attempt, epoch and sequence, in one number.
pub type ContainerNumber = i64;
type Shape = (AskKey, Resources);

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// An allocate call, with its asks for any node. It also collects what has been granted.
    Call {
        pause: Millis,
        asks: Vec<Ask>,
    },
    AmGrant(ContainerNumber),
    Grant(ContainerNumber, AskKey, Resources),
    End {
        container: ContainerNumber,
        was_preempted: bool,
    },
    /// The server has started again. Containers that still run are granted a second time.
    Restart,
}

/// A container that outlasted a restart. Its times are on the steady clock.
#[derive(Clone, Copy, Debug)]
pub struct Adoption {
    pub size: Resources,
    pub granted_at: Millis,
    /// From when the application's meter counts it.
    pub metered_from: Millis,
}

/// What has happened since it was last taken.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// The time of the first event, on the steady clock.
    pub began: Millis,
    pub events: Vec<u8>,
    pub grants: u32,
    pub adoptions: Vec<Adoption>,
    pub has_restarted: bool,
    last: (Millis, ContainerNumber),
    shapes: Vec<Shape>,
}

fn remember(shapes: &mut Vec<Shape>, shape: Shape) {
    if shapes.len() == RECENT_SHAPES {
        shapes.remove(0);
    }
    shapes.push(shape);
}

impl Activity {
    #[inline]
    fn put(&mut self, number: i64) {
        let mut rest = (number << 1 ^ number >> 63) as u64;
        while rest >= 0x80 {
            self.events.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.events.push(rest as u8);
    }

    #[inline]
    fn begin(&mut self, tag: u8, now: Millis) {
        if self.events.is_empty() {
            (self.began, self.last.0) = (now, now);
        }
        self.events.push(tag);
        let before = std::mem::replace(&mut self.last.0, now);
        self.put(now.wrapping_sub(before) as i64);
    }

    #[inline]
    fn put_container(&mut self, Container { id, .. }: &Container) {
        let number = (id.number ^ u64::from(id.attempt.number) << 32) as i64;
        let before = std::mem::replace(&mut self.last.1, number);
        self.put(number.wrapping_sub(before));
    }

    fn put_shape(&mut self, (key, size): Shape) {
        let kinds = size.0.iter().rposition(|&amount| amount != 0).map_or(0, |last| last + 1);
        [key.priority.into(), key.request_id, kinds as i64].into_iter().for_each(|number| self.put(number));
        size.0[..kinds].iter().for_each(|&amount| self.put(amount));
    }

    #[inline]
    pub(super) fn note_grant(&mut self, container: &Container, now: Millis) {
        let shape = (container.key, container.size);
        let known = self.shapes.iter().position(|known| *known == shape);
        self.begin(
            if container.is_am { AM_GRANT } else { known.map_or(GRANT, |at| GRANT + 1 + at as u8) },
            now,
        );
        self.put_container(container);
        if !container.is_am && known.is_none() {
            self.put_shape(shape);
            remember(&mut self.shapes, shape);
        }
    }

    #[inline]
    pub(super) fn note_end(&mut self, container: &Container, was_preempted: bool, now: Millis) {
        self.begin(if was_preempted { PREEMPTED } else { END }, now);
        self.put_container(container);
    }

    pub(super) fn note_call(&mut self, asks: &[Ask], pause: Millis, now: Millis) {
        let anywhere = || asks.iter().filter(|ask| &*ask.location == ANY);
        self.begin(CALL, now);
        self.put(pause as i64);
        self.put(anywhere().count() as i64);
        for ask in anywhere() {
            self.put_shape((ask.key, ask.size));
            self.put(ask.count.into());
            self.put(ask.label.as_ref().map_or(-1, |label| label.len() as i64));
            self.events.extend(ask.label.iter().flat_map(|label| label.bytes()));
        }
    }

    pub(super) fn note_restart(&mut self, now: Millis) {
        self.begin(RESTART, now);
        self.has_restarted = true;
    }

    /// Adds a later activity's events as a part of their own, which [`steps`] reads on from.
    pub fn append_to(&self, events: &mut Vec<u8>, offset: i64) {
        let mut head = Self::default();
        head.put(offset);
        head.put(self.events.len() as i64);
        events.extend(head.events.iter().chain(&self.events));
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    last: (i64, ContainerNumber),
    shapes: Vec<Shape>,
}

impl<'a> Reader<'a> {
    fn of(rest: &'a [u8], offset: i64) -> Self {
        Self { rest, last: (offset, 0), shapes: Vec::new() }
    }

    fn number(&mut self) -> Option<i64> {
        let length = self.rest.iter().take(10).position(|&byte| byte < 0x80)? + 1;
        let bits = self
            .rest
            .split_off(..length)?
            .iter()
            .rfold(0, |bits: u64, &byte| bits << 7 | u64::from(byte & 0x7F));
        Some((bits >> 1) as i64 ^ -((bits & 1) as i64))
    }

    fn container(&mut self) -> Option<ContainerNumber> {
        self.last.1 = self.last.1.wrapping_add(self.number()?);
        Some(self.last.1)
    }

    fn shape(&mut self) -> Option<Shape> {
        let key = AskKey { priority: self.number()?.try_into().ok()?, request_id: self.number()? };
        let kinds = usize::try_from(self.number()?).ok().filter(|&kinds| kinds <= MAX_KINDS)?;
        Some((key, (0..kinds).try_fold(Resources::NONE, |size, kind| Some(size.with(kind, self.number()?)))?))
    }

    fn ask(&mut self) -> Option<Ask> {
        let ((key, size), count) = (self.shape()?, self.number()?.try_into().ok()?);
        let label = match usize::try_from(self.number()?) {
            Ok(length) => Some(Name::from(str::from_utf8(self.rest.split_off(..length)?).ok()?)),
            Err(_) => None,
        };
        Some(Ask { key, label, ..Ask::anywhere(0, size, count) })
    }

    fn step(&mut self) -> Option<(i64, Step)> {
        let tag = *self.rest.split_off_first()?;
        self.last.0 = self.last.0.wrapping_add(self.number()?);
        let step = match tag {
            CALL => {
                let (pause, count) = (self.number()?.try_into().ok()?, self.number()?);
                Step::Call { pause, asks: (0..count).map(|_| self.ask()).collect::<Option<_>>()? }
            }
            END | PREEMPTED => Step::End { container: self.container()?, was_preempted: tag == PREEMPTED },
            RESTART => Step::Restart,
            AM_GRANT => Step::AmGrant(self.container()?),
            GRANT => {
                let (container, shape) = (self.container()?, self.shape()?);
                remember(&mut self.shapes, shape);
                Step::Grant(container, shape.0, shape.1)
            }
            _ => {
                let (key, size) = *self.shapes.get(usize::from(tag - GRANT - 1))?;
                Step::Grant(self.container()?, key, size)
            }
        };
        Some((self.last.0, step))
    }
}

/// Reads what [`Activity::append_to`] wrote, up to any damage. Each step has its offset in milliseconds.
pub fn steps(events: &[u8]) -> impl Iterator<Item = (i64, Step)> {
    let mut outer = Reader::of(events, 0);
    let parts = std::iter::from_fn(move || {
        let (offset, length) = (outer.number()?, usize::try_from(outer.number()?).ok()?);
        Some(Reader::of(outer.rest.split_off(..length)?, offset))
    });
    parts.flat_map(|mut part| std::iter::from_fn(move || part.step()))
}
