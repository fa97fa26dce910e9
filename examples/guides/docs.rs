//! Compiles and runs the Rust samples in the README and in `docs/`.

#[cfg(doctest)]
macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

#[cfg(doctest)]
pages! {
    readme "README.md"
    adapters "docs/adapters.md"
    agents "docs/agents.md"
    client_tools "docs/client-tools.md"
    clients "docs/clients.md"
    model_loop "docs/model-loop.md"
    proxy_layers "docs/proxy-layers.md"
    testing "docs/testing.md"
    version_2 "docs/version-2.md"
}
