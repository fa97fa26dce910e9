//! Forms and URLs that an agent puts to the user.

use crate::support::*;

fn in_session() -> Value {
    json!({ "sessionId": "s" })
}

#[test]
fn an_answer_is_sent_only_if_it_fits_the_form() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client().forms()).await;
        let request = send_form(&mut agent, in_session()).await;
        let form = elicitation(session.next_activity().await);
        assert!(form.accept([("name", "A")]).unwrap_err().message().contains("name"));
        assert!(form.consent().is_err() && form.is_open());
        form.accept([("name", "Ada")]).unwrap();
        assert_eq!(form.accept([("name", "Eve")]).unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(
            result_of(&mut agent, request).await,
            json!({ "action": "accept", "content": { "name": "Ada" } })
        );

        let request = send_form(&mut agent, in_session()).await;
        elicitation(session.next_activity().await).decline();
        assert_eq!(result_of(&mut agent, request).await["action"], "decline");
    });
}

#[test]
fn a_form_that_nobody_can_fill_in_is_cancelled() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client().forms()).await;
        let skipped = send_form(&mut agent, in_session()).await;
        say(&mut agent, "after").await;
        assert_eq!(next(&mut session).await, "Idle after");
        let astray = send_form(&mut agent, json!({ "sessionId": "other" })).await;
        let unread = send_form(&mut agent, in_session()).await;
        pass(&sim, 0).await;
        drop(session);
        for request in [skipped, astray, unread] {
            assert_eq!(result_of(&mut agent, request).await["action"], "cancel");
        }
    });
}

/// CANCEL-4, CANCEL-7
#[test]
fn a_form_ends_with_its_withdrawal_or_its_turn() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client().forms()).await;
        let turn = session.prompt("go").await.unwrap();
        let prompt = agent.expect("session/prompt").await;

        let withdrawn = send_form(&mut agent, in_session()).await;
        let form = elicitation(session.next_activity().await);
        agent.notify("$/cancel_request", json!({ "requestId": withdrawn })).await;
        form.settled().await;
        assert_eq!(agent.response(withdrawn).await["error"]["code"], -32800);

        let open = send_form(&mut agent, json!({ "requestId": prompt["id"] })).await;
        let form = elicitation(session.next_activity().await);
        turn.cancel();
        assert!(form.accept([("name", "Ada")]).is_err());
        let late = send_form(&mut agent, in_session()).await;
        for request in [open, late] {
            assert_eq!(result_of(&mut agent, request).await["action"], "cancel");
        }
    });
}

#[test]
fn only_the_modes_that_were_advertised_are_served() {
    simulate(async |sim| {
        for (client, code) in [(client(), -32601), (client().forms(), -32602)] {
            let (_connection, _session, mut agent) = open(&sim, client).await;
            let request = send_url(&mut agent, in_session()).await;
            assert_eq!(agent.response(request).await["error"]["code"], code);
        }
    });
}

#[test]
fn a_completion_follows_its_url_once() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client().url_elicitation()).await;
        let request = send_url(&mut agent, in_session()).await;
        elicitation(session.next_activity().await).consent().unwrap();
        assert_eq!(result_of(&mut agent, request).await, json!({ "action": "accept" }));
        for id in ["unknown", "e", "e"] {
            agent.notify("elicitation/complete", json!({ "elicitationId": id })).await;
        }
        say(&mut agent, "after").await;
        assert!(matches!(session.next_activity().await,
            Some(Activity::ElicitationCompleted(done)) if done.elicitation_id.as_str() == "e"));
        assert!(matches!(session.next_activity().await, Some(Activity::Event(_))));
    });
}

#[test]
fn a_form_during_a_call_goes_to_the_listener_and_ends_with_the_call() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client().forms(), json!({})).await;
        let serve = async {
            let login = agent.expect("authenticate").await;
            let scope = json!({ "requestId": login["id"] });
            let unheard = send_form(&mut agent, scope.clone()).await;
            assert_eq!(result_of(&mut agent, unheard).await["action"], "cancel");

            let mut listener = connection.listen().unwrap();
            assert_eq!(connection.listen().unwrap_err().kind(), ErrorKind::Busy);
            let request = send_form(&mut agent, scope).await;
            let form = elicitation(listener.next_activity().await);
            assert!(form.is_open());
            agent.respond(&login, json!({})).await;
            form.settled().await;
            assert_eq!(result_of(&mut agent, request).await["action"], "cancel");
        };
        join(connection.authenticate("key"), serve).await.0.unwrap();

        let mut listener = connection.listen().unwrap();
        let serve = async {
            let creation = agent.expect("session/new").await;
            let request = send_form(&mut agent, in_session()).await;
            elicitation(listener.next_activity().await).accept([("name", "Ada")]).unwrap();
            assert_eq!(result_of(&mut agent, request).await["action"], "accept");
            agent.respond(&creation, in_session()).await;
        };
        let _session = join(connection.new_session("/project"), serve).await.0.unwrap();
        drop(agent);
        assert!(listener.next_activity().await.is_none());
    });
}
