//! The HTTP API.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::people::*;
use crate::harness::{Api, World};

run_on!([servers, embedded]:
    records_are_read_searched_and_explained,
    an_application_matches_creates_edits_and_deletes,
    the_feed_resumes_in_pages_and_as_events,
    parked_items_are_listed_replayed_and_discarded,
);
run_on!([embedded]: every_route_needs_a_token_and_its_role, limits_and_mistakes_are_named, a_refusal_keeps_the_connection_or_says_that_it_ends);
run_on!([servers]: reads_outlast_the_transformer_and_calls_return_with_it);

fn ids(page: &Value) -> Vec<i64> {
    page["items"].as_array().unwrap().iter().map(|item| item["id"].as_i64().unwrap()).collect()
}

fn records_are_read_searched_and_explained(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), tereza().living_with(&olga())]);
    world.lender.insert(77, &cecilie());
    world.load();
    let (api, id, merged) = (world.api("reader"), world.bank.id(1), world.lender.id(77));
    let first = api.get(&format!("~/{id}")).expect(200);
    assert_eq!((&first["fields"], &first["version"]), (&olga().body()["fields"], &json!(1)));
    assert_eq!(api.get("~/by-source/bank/1").expect(200), first);
    assert!(api.get("~/by-source/bnak/1").expect(404)["detail"].as_str().unwrap().contains("`bank`"));
    assert_eq!(ids(&api.get(&format!("~/{id}/neighbours")).expect(200)), [world.bank.id(3)]);

    let search = |query: &str| ids(&api.get(&format!("~?q={query}")).expect(200));
    for query in ["vinarova+olga", "Vinraova", "vina", "602+481+937", "olga+17.3.1984", "845317/6160"] {
        assert_eq!(search(query), [id], "{query}");
    }
    assert_eq!((search("77"), search("olga+kvasnicka")), (vec![merged], vec![]));
    let page = api.get("~?limit=3").expect(200);
    let last = api.get(&format!("~?limit=3&after={}", page["next"])).expect(200);
    assert_eq!((ids(&page).len(), ids(&last).len(), &last["next"]), (3, 1, &Value::Null));

    world.lender.insert(78, &olga().without(&["phone"]));
    world.bank.set(1, "phone", &phone(1));
    world.lender.delete(77);
    world.settle();
    assert_eq!((search(&phone(1)[4..]), search("602481937"), search("cecilie")), (vec![id], vec![], vec![]));
    api.get(&format!("~/{merged}")).expect(404);
    let history = api.get(&format!("~/{id}/history")).expect(200);
    assert_eq!(
        history["items"].as_array().unwrap().iter().map(|item| &item["version"]).collect_vec(),
        [2, 1]
    );
    let then = api.get(&format!("~/{id}?as_of={}", first["updated_at"].as_str().unwrap())).expect(200);
    assert_eq!(then["fields"], first["fields"]);
    api.get(&format!("~/{id}?as_of=2001-01-01T00:00:00Z")).expect(404);
    let party = api.get(&format!("~/{id}/provenance")).expect(200);
    let origin = party["values"].as_array().unwrap().iter().find(|value| value["field"] == "phone").unwrap();
    assert_eq!(
        (&origin["record"], &origin["rule"]),
        (&json!({"source": "bank", "key": "1"}), &json!("most_recent"))
    );
    assert!(party["links"][0]["evidence"]["probability"].as_f64().unwrap() > 0.9);
}

fn an_application_matches_creates_edits_and_deletes(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    let (api, id) = (world.api("writer"), world.bank.id(1));
    let typed = olga().with("name", "VINAROVA Olag").with("phone", "602 481 937").without(&["email"]).body();
    let best = &api.post("~/match", typed.clone()).expect(200)["matches"][0];
    assert!(best["id"] == id && best["probability"].as_f64().unwrap() > 0.9 && best["evidence"].is_object());
    assert_eq!(api.post("~/match", ivo().body()).expect(200), json!({"matches": []}));
    assert_eq!(
        api.post("~/clean", typed.clone()).expect(200)["fields"]["phone"]["value"],
        olga().get("phone")
    );
    assert_eq!(world.count("_links"), 2);

    assert_eq!(api.post("~", typed).expect(200)["id"], id);
    let create =
        |person: Person| api.send("POST", "~", &[("idempotency-key", "one")], &person.body().to_string());
    let repeats = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| create(ivo()).expect(201))).map(|thread| thread.join().unwrap())
    });
    assert!(repeats.iter().all_equal());
    create(tereza()).expect(422);
    assert_eq!(world.count("_links WHERE source = 'api'"), 2);

    let mut own = cecilie().body();
    (own["source"], own["key"]) = (json!("lender"), json!("5"));
    let early = api.post("~", own).expect(201);
    world.lender.insert(5, &cecilie());
    assert_eq!(world.await_id(&world.lender, 5), early["id"]);
    assert_eq!(
        api.get(&format!("~/{}", early["id"])).expect(200)["links"],
        json!([{"source": "lender", "key": "5"}])
    );

    let path = format!("~/{id}");
    let edit = |api: &Api, tag: &str, fields: Value| {
        api.send("PATCH", &path, &[("if-match", tag)], &json!({"fields": fields}).to_string())
    };
    let tag = api.get(&path).header("etag").to_owned();
    edit(&api, &tag, json!({"phone": "12"})).expect(422);
    let edited = edit(&api, &tag, json!({"phone": phone(1), "email": null})).expect(200);
    assert_eq!((&edited["fields"]["phone"], &edited["fields"]["email"]), (&json!(phone(1)), &Value::Null));
    edit(&api, &tag, json!({"phone": phone(2)})).expect(412);

    world.stop();
    world.load();
    let api = world.api("writer");
    assert_eq!(api.get(&path).expect(200), edited);
    world.onefold(&["verify"]).succeeds();
    world.bank.set(1, "phone", &phone(3));
    world.await_golden(id, "phone", &phone(3));
    assert_eq!(api.send("DELETE", &path, &[], "").expect(200)["fields"]["email"], olga().get("email"));
    api.send("DELETE", &path, &[], "").expect(409);
    api.send("DELETE", &format!("~/{}", repeats[0]["id"]), &[], "").expect(204);
    world.settle();
}

fn the_feed_resumes_in_pages_and_as_events(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), tereza()]);
    world.load();
    let api = world.api("steward");
    let first = api.get("~/changes?limit=2").expect(200);
    let rest = api.get(&format!("~/changes?after={}", first["next"])).expect(200);
    assert_eq!(([ids(&first), ids(&rest)].concat(), &rest["next"]), (vec![1, 2, 3], &json!(3)));
    api.get("~/changes?after=4").expect(409);

    let stream = api.open("GET", "~/changes/stream", &[("last-event-id", "2")], "").into_body().into_reader();
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let mut events = lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data:")?).ok());
    assert_eq!(events.next().unwrap(), rest["items"][0]);
    api.post("~/merge", json!({"ids": [1, 2]})).expect(200);
    let [changed, merged] = [(); 2].map(|()| events.next().unwrap());
    assert_eq!(changed["record"]["links"].as_array().unwrap().len(), 2);
    assert_eq!(
        (&merged["type"], &merged["id"], &merged["merged_into"]),
        (&json!("merged"), &json!(2), &json!(1))
    );
    let redirect = api.get("~/2");
    assert_eq!((redirect.status, redirect.header("cache-control")), (308, "no-store"));
    assert_eq!(redirect.header("location"), format!("/v1/{}/1", world.entity));

    world.bank.delete(3);
    assert_eq!(events.next().unwrap()["type"], "deleted");
    world.onefold(&["token", "revoke", "1"]).succeeds();
    assert_eq!(events.next(), None);
    api.get("~/1").expect(401);
}

fn every_route_needs_a_token_and_its_role(mut world: World) {
    world.bank.insert(1, &olga());
    world.load();
    let roles = ["reader", "writer", "steward", "admin"];
    let clients = roles.map(|role| world.api(role));
    let stranger = |token: Option<&str>| {
        let mut api = clients[0].clone();
        api.token = token.map(Into::into);
        api
    };
    // Stated here too, so that a role cannot be lowered by a slip in one place.
    let needed = |method: &str, path: &str| match (method, path.rsplit('/').next().unwrap()) {
        (_, "erase") => 3,
        _ if path.contains("_parked") => 3,
        (_, "review" | "audit" | "merge" | "keep-apart" | "split" | "set" | "undo") => 2,
        ("GET", _) | (_, "match" | "clean") => 0,
        _ => 1,
    };
    for path in ["/healthz", "/metrics"] {
        stranger(None).get(path).expect(200);
    }
    let (document, mut seen) = (stranger(None).get("/openapi.json").expect(200), 0);
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let method = method.to_uppercase();
            let (role, path) = (needed(&method, path), path.split(['{', '}']).step_by(2).join("999"));
            let body = if ["POST", "PATCH"].contains(&&*method) { "{}" } else { "" };
            assert_eq!(operation["x-role"], roles[role], "{method} {path}");
            stranger(None).send(&method, &path, &[], body).expect(401);
            stranger(Some("onefold_1")).send(&method, &path, &[], body).expect(401);
            clients[..role].iter().for_each(|client| _ = client.send(&method, &path, &[], body).expect(403));
            assert!(![401, 403].contains(&clients[role].open(&method, &path, &[], body).status().as_u16()));
            seen += 1;
        }
    }
    assert!(seen >= 20);
    let stored = world.store.column("SELECT hex(hash) || name FROM onefold_tokens").concat().to_lowercase();
    assert!(!stored.contains(&clients[0].token.as_ref().unwrap()[8..]));
}

fn limits_and_mistakes_are_named(mut world: World) {
    world.bank.insert(1, &olga());
    world.load();
    let api = world.api("writer");
    let detail =
        |reply: crate::harness::Reply, status| reply.expect(status)["detail"].as_str().unwrap().to_owned();
    assert!(detail(api.post("~", json!({"fields": {"phoen": "1"}})), 422).contains("`phone`"));
    assert!(detail(api.post("~", json!({"name": "Olga"})), 422).contains("`fields`"));
    assert!(detail(api.send("POST", "~", &[], "{\"fields\":"), 400).contains("not JSON"));
    assert!(detail(api.get("~?limit=1001"), 400).contains("1000"));
    detail(api.get("~/olga"), 404);
    detail(api.get("/v1/nothing/1"), 404);
    assert!(api.send("PUT", "~/1", &[], "{}").header("allow").contains("PATCH"));
    let huge = json!({"fields": {"name": "x".repeat(3 << 20)}}).to_string();
    detail(api.send("POST", "~", &[("expect", "100-continue")], &huge), 413);
    api.post("~", json!({"fields": {"name": "Jan\u{0} Král", "postcode": 60200}})).expect(201);

    let expiring = ["token", "create", "--role", "reader", "--expires-in", "1ms"];
    let mut expired = api.clone();
    expired.token = Some(world.onefold(&expiring).succeeds().trim().into());
    expired.get("~/1").expect(401);

    world.stop();
    world.services.push(world.onefold_with(&(world.config() + "\n[api]\nrate_limit = 1\n"), &["run"]));
    let mut slow = Api::at(&world.service("run").origin(), &world.entity);
    slow.token = api.token;
    slow.get("~/1").expect(200);
    let refused =
        std::iter::repeat_with(|| slow.get("~/1")).take(50).find(|reply| reply.status != 200).unwrap();
    assert_eq!((&refused.expect(429)["status"], refused.header("retry-after")), (&json!(429), "1"));
}

fn a_refusal_keeps_the_connection_or_says_that_it_ends(mut world: World) {
    let api = world.api("writer");
    let exchange = |requests: String| {
        let mut stream = TcpStream::connect(api.origin.strip_prefix("http://").unwrap()).unwrap();
        stream.write_all(requests.as_bytes()).unwrap();
        let mut replies = String::new();
        stream.read_to_string(&mut replies).unwrap();
        replies
    };
    let post = format!("POST /v1/{} HTTP/1.1\r\nHost: onefold\r\n", world.entity);
    // Too long to have arrived when the request is refused.
    let body = " ".repeat(1 << 20);
    let probe = "GET /healthz HTTP/1.1\r\nHost: onefold\r\nConnection: close\r\n\r\n";
    let replies = exchange(format!("{post}Content-Length: {}\r\n\r\n{body}{probe}", body.len()));
    assert!(replies.starts_with("HTTP/1.1 401") && replies.contains("HTTP/1.1 200"), "{replies}");

    let signed = format!("Authorization: Bearer {}\r\n", api.token.as_ref().unwrap());
    for (headers, status) in [
        ("Expect: 100-continue\r\nContent-Length: 2".to_owned(), 401),
        ("Content-Length: 3000000".to_owned(), 401),
        (signed + "Content-Length: 3000000", 413),
    ] {
        let reply = exchange(format!("{post}{headers}\r\n\r\n"));
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status}")) && reply.contains("connection: close"),
            "{reply}"
        );
    }
}

fn reads_outlast_the_transformer_and_calls_return_with_it(mut world: World) {
    world.bank.insert(1, &olga());
    world.load();
    let api = world.api("writer");
    api.post("~/match", olga().body()).expect(200);
    let taken = world.onefold(&["api", "--listen", api.origin.trim_start_matches("http://")]);
    assert!(taken.fails().contains("`listen`"));

    world.kill_service("transformer");
    world.store.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
         WHERE datname = current_database() AND query LIKE '%onefold_tokens%' AND pid <> pg_backend_pid()",
    );
    api.get("~/1").expect(200);
    api.post("~", ivo().body()).expect(503);
    world.load();
    api.post("~", ivo().body()).expect(201);
}

fn parked_items_are_listed_replayed_and_discarded(mut world: World) {
    world.lender.db.run("CREATE UNIQUE INDEX one_each ON client (golden_id)");
    world.lender.insert_all(1, &[olga(), olga(), bohumil(), bohumil()]);
    world.load();
    let api = world.api("admin");
    let [first, second] = ids(&api.get("/v1/_parked?source=lender").expect(200))[..] else {
        panic!("not two items")
    };
    assert_eq!(api.get("/v1/_parked?source=bank").expect(200)["items"], json!([]));
    assert_eq!(api.get(&format!("/v1/_parked/{first}")).expect(200)["stage"], "write");
    let replay = || api.send("POST", &format!("/v1/_parked/{first}/replay"), &[], "");
    assert_eq!(replay().expect(200)["went_through"], false);
    api.send("DELETE", &format!("/v1/_parked/{second}"), &[], "").expect(204);
    world.lender.db.run("DROP INDEX one_each");
    assert_eq!(replay().expect(200)["went_through"], true);
    replay().expect(404);
    assert_eq!(api.get("~/audit").expect(200)["items"][1]["action"], "discard");
    world.check();
}
