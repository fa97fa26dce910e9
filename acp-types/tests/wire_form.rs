//! Pins what each method looks like on the wire.

use std::collections::BTreeMap;

use acp_types::*;

#[derive(Default)]
struct Examples(BTreeMap<&'static str, String>);

impl Examples {
    fn request<R: Request>(&mut self, params: R, result: R::Response) {
        let (params, result) = (Json::new(&params).unwrap(), Json::new(&result).unwrap());
        self.0.insert(R::METHOD, format!("  -> {params}\n  <- {result}\n"));
    }

    fn notification<N: Notification>(&mut self, params: N) {
        self.0.insert(N::METHOD, format!("  -> {}\n", Json::new(&params).unwrap()));
    }
}

#[test]
fn every_method() {
    let version = ProtocolVersion::V1;
    let values = vec![SessionConfigSelectOption::new("fast", "Fast")];
    let model =
        SessionConfigOption::new("model", "Model", SessionConfigSelect::new("fast", values));
    let modes = SessionModeState::new("ask", [SessionMode::new("ask", "Ask")]);
    let server = McpServerStdio::new("files", "/bin/files", [], [EnvVariable::new("A", "b")]);
    let allow = PermissionOption::new("yes", "Allow", PermissionOptionKind::AllowOnce);

    let mut all = Examples::default();
    all.request(
        InitializeRequest::new(version).with_client_info(Implementation::new("editor", "1")),
        InitializeResponse::new(version)
            .with_auth_methods([AuthMethodAgent::new("key", "Key").into()]),
    );
    all.request(AuthenticateRequest::new("key"), AuthenticateResponse::new());
    all.request(LogoutRequest::new(), LogoutResponse::new());
    all.request(
        NewSessionRequest::new("/w", [server.into()]),
        NewSessionResponse::new("s").with_modes(modes),
    );
    all.request(LoadSessionRequest::new([], "/w", "s"), LoadSessionResponse::new());
    all.request(ResumeSessionRequest::new("s", "/w"), ResumeSessionResponse::new());
    all.request(CloseSessionRequest::new("s"), CloseSessionResponse::new());
    all.request(DeleteSessionRequest::new("s"), DeleteSessionResponse::new());
    all.request(
        ListSessionsRequest::new().with_cwd("/w"),
        ListSessionsResponse::new([SessionInfo::new("s", "/w")]).with_next_cursor("2"),
    );
    all.request(SetSessionModeRequest::new("s", "ask"), SetSessionModeResponse::new());
    all.request(
        SetSessionConfigOptionRequest::new("s", "web", true),
        SetSessionConfigOptionResponse::new([model]),
    );
    all.request(PromptRequest::new("s", ["Hi".into()]), PromptResponse::new(StopReason::EndTurn));
    all.request(
        RequestPermissionRequest::new(
            "s",
            ToolCallUpdate::new("t").with_kind(ToolKind::Edit),
            [allow],
        ),
        RequestPermissionResponse::new(SelectedPermissionOutcome::new("yes")),
    );
    all.request(
        ReadTextFileRequest::new("s", "/a").with_line(2),
        ReadTextFileResponse::new("text"),
    );
    all.request(WriteTextFileRequest::new("s", "/a", "text"), WriteTextFileResponse::new());
    all.request(
        CreateTerminalRequest::new("s", "ls").with_args(["-l".into()]),
        CreateTerminalResponse::new("t"),
    );
    all.request(
        TerminalOutputRequest::new("s", "t"),
        TerminalOutputResponse::new("a", false)
            .with_exit_status(TerminalExitStatus::new().with_exit_code(0)),
    );
    all.request(
        WaitForTerminalExitRequest::new("s", "t"),
        WaitForTerminalExitResponse::new().with_signal("SIGKILL"),
    );
    all.request(KillTerminalRequest::new("s", "t"), KillTerminalResponse::new());
    all.request(ReleaseTerminalRequest::new("s", "t"), ReleaseTerminalResponse::new());
    all.notification(SessionNotification::new("s", SessionUpdate::AgentMessageChunk("Hi".into())));
    all.notification(CancelNotification::new("s"));
    all.notification(CancelRequestNotification::new(7));

    let form = ElicitationSchema::new().with_required_property("name", StringPropertySchema::new());
    all.request(
        CreateElicitationRequest::form(SessionId::from("s"), "Who?", form),
        CreateElicitationResponse::accept_with([("name", "Ada")]),
    );
    all.notification(CompleteElicitationNotification::new("e"));
    all.request(
        AuthStatusRequest::new(),
        AuthStatusResponse::new(AuthState::Authenticated).with_accounts([AuthAccount::new("Key")]),
    );
    all.notification(AuthStatusUpdateNotification::new(AuthState::Unauthenticated));
    all.request(SetSessionTitleRequest::new("s", " Mine"), SetSessionTitleResponse::new("Mine"));
    let models = SessionModelState::new("fast", [ModelInfo::new("fast", "Fast")]);
    all.request(
        ForkSessionRequest::new("s", "/w"),
        ForkSessionResponse::new("s2").with_models(models),
    );
    all.request(SetSessionModelRequest::new("s", "fast"), SetSessionModelResponse::new());

    assert_eq!(Method::ALL.len(), 30);
    let sections = Method::ALL.iter().map(|method| {
        assert_eq!(Method::from_name(method.name()), Some(*method));
        format!("{method} ({:?})\n{}", method.direction(), all.0[method.name()])
    });
    insta::assert_snapshot!(sections.collect::<String>());
}
