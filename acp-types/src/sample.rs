//! Strategies for the fields of generated types: small values that JSON carries exactly.

use std::fmt::Debug;
use std::path::PathBuf;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use crate::{Json, Meta, OrderedMap, Patch, UnknownMembers, wire};

pub(crate) trait Sample: Clone + Debug + 'static {
    fn sample() -> BoxedStrategy<Self>;

    fn non_empty() -> BoxedStrategy<Self> {
        Self::sample()
    }
}

macro_rules! samples {
    ($($ty:ty => $strategy:expr;)*) => {$(
        impl Sample for $ty {
            fn sample() -> BoxedStrategy<Self> {
                $strategy.boxed()
            }
        }
    )*};
}

samples! {
    bool => any::<bool>();
    i32 => any::<i32>();
    i64 => any::<i64>();
    u16 => 1..=u16::MAX;
    u32 => any::<u32>();
    u64 => any::<u64>();
    f64 => any::<i16>().prop_map(|eighths| f64::from(eighths) / 8.0);
    PathBuf => String::sample().prop_map(|name| format!("/{name}").into());
    UnknownMembers => Just(Self::default());
}

impl Sample for String {
    fn sample() -> BoxedStrategy<Self> {
        vec(any::<char>(), 0..8).prop_map(Self::from_iter).boxed()
    }

    fn non_empty() -> BoxedStrategy<Self> {
        vec(any::<char>(), 1..8).prop_map(Self::from_iter).boxed()
    }
}

wire::arbitrary!(
    Json,
    prop_oneof![
        String::sample().prop_map(|text| Self::from(&*text)),
        vec(i64::sample(), 0..3).prop_filter_map("not JSON", |list| Self::new(&list).ok()),
        Meta::sample().prop_map(|object| Self::clone(&object)),
    ]
);

wire::arbitrary!(
    Meta,
    btree_map(String::sample(), i64::sample(), 0..3)
        .prop_filter_map("not JSON", |members| Self::new(&members).ok())
);

impl<T: Sample> Sample for Option<T> {
    fn sample() -> BoxedStrategy<Self> {
        proptest::option::of(T::sample()).boxed()
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample() -> BoxedStrategy<Self> {
        vec(T::sample(), 0..3).boxed()
    }

    fn non_empty() -> BoxedStrategy<Self> {
        vec(T::sample(), 1..3).boxed()
    }
}

impl<T: Sample> Sample for Box<T> {
    fn sample() -> BoxedStrategy<Self> {
        T::sample().prop_map(Self::new).boxed()
    }
}

/// The keys are sorted, so that a value also survives a `serde_json::Value`, which sorts them.
impl<T: Sample> Sample for OrderedMap<T> {
    fn sample() -> BoxedStrategy<Self> {
        btree_map(String::sample(), T::sample(), 0..3).prop_map(Self::from_iter).boxed()
    }
}

impl<T: Sample> Sample for Patch<T> {
    fn sample() -> BoxedStrategy<Self> {
        prop_oneof![Just(Self::Keep), Just(Self::Clear), T::sample().prop_map(Self::Set)].boxed()
    }
}
