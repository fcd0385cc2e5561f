//! The console, in Chromium. Each action is followed through to the legacy rows.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::harness::people::*;
use crate::harness::{Api, Browser, World};

run_on!([servers]: a_steward_reviews_splits_edits_and_replays);
run_on!([embedded]: markup_stays_text_and_foreign_forms_are_refused, every_page_needs_a_session_and_its_role);

fn signed_in(api: &Api) -> Browser {
    let browser = Browser::start();
    browser.go(&api.origin);
    browser.fill("[name=token]", &format!("{}\n", api.token.as_ref().unwrap()));
    browser.sees("The loop");
    browser
}

fn a_steward_reviews_splits_edits_and_replays(mut world: World) {
    world.bank.insert_all(1, &[olga(), olga(), tereza().living_with(&olga())]);
    world.lender.db.run("CREATE UNIQUE INDEX one_each ON client (golden_id)");
    world.lender.insert_all(1, &[bohumil(), bohumil()]);
    world.load();
    let api = world.api("admin");
    let (browser, id) = (signed_in(&api), world.bank.id(1));
    let open = |page: &str| browser.click(&format!("nav a[href$='/{page}']"));

    browser.press('/');
    assert_eq!(browser.evaluate("document.activeElement.name"), Some(json!("q")));
    browser.fill("[name=q]", "vinarvoa\n");
    browser.sees("1 result");
    browser.click("tbody a");
    browser.sees("Tereza Rambousková");
    browser.click("th:last-child [name=record]");
    browser.click("#split");
    browser.sees("Split off bank 2");
    world.until("the split is written back", || world.bank.id(1) != world.bank.id(2));

    // A third record fits both, so there are two pairs to review.
    world.lender.insert(3, &olga());
    let alone = world.await_id(&world.lender, 3);
    open("review");
    browser.sees("Pair 1 of 2");
    browser.press('a');
    browser.sees("Nothing to review");
    world.until("it joins the one that is left", || world.lender.id(3) == world.bank.id(2));
    browser.press('u');
    browser.sees("Undid decision");
    world.until("the undoing is written back", || world.lender.id(3) == alone);
    browser.press('m');
    browser.sees("Merged #");
    world.until("the merge is written back", || world.lender.id(3) == world.bank.id(1));

    browser.go(&format!("{}/console/{}/{id}", api.origin, world.entity));
    browser.press('e');
    browser.sees("Only what you change");
    browser.fill("[name='new.phone']", "12\n");
    browser.sees("not a valid phone");
    browser.fill("[name='new.phone']", "724 358 061\n");
    browser.sees("Set by decision");
    assert_eq!(world.golden(world.bank.id(1), "phone"), Some(phone(0)));

    world.lender.db.run("DROP INDEX one_each");
    open("parked");
    browser.sees("Replay all");
    browser.click("tbody [name=replay]");
    browser.sees("1 went through");
    assert_eq!(world.lender.id(1), world.lender.id(2));

    for (page, text) in [("model", "In use"), ("audit", "Replayed parked item")] {
        open(page);
        browser.sees(text);
    }
    browser.click(".brand");
    browser.sees("From 6 rows");
    world.bank.insert(4, &ivo());
    browser.sees("From 7 rows");
    let errors = browser.errors();
    assert!(errors.len() == 1 && errors[0].contains("422"), "{errors:?}");
}

/// Serves one page on another port of this host, which is the same site and so is sent the cookie.
fn serve(page: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{page}");
        }
    });
    origin
}

fn markup_stays_text_and_foreign_forms_are_refused(mut world: World) {
    let markup = "\"><img src=x onerror=alert(1)><script>alert(2)</script>";
    world.carry("remark", "TEXT");
    world.bank.insert_all(1, &[olga().with("name", markup), bohumil()]);
    world.bank.set(1, "remark", markup);
    world.load();
    let api = world.api("admin");
    let (browser, id, console) =
        (signed_in(&api), world.bank.id(1), format!("{}/console/{}", api.origin, world.entity));
    let own = api.post("~", json!({"fields": {"remark": markup}, "key": markup})).expect(201)["id"].clone();
    api.post("~/keep-apart", json!({"ids": [id, own], "note": markup})).expect(200);
    for page in [
        format!("/{id}/edit"),
        format!("/search?q={markup}"),
        "/audit".into(),
        format!("/{own}"),
        format!("/{id}"),
    ] {
        browser.go(&format!("{console}{page}"));
        assert_eq!(
            browser.evaluate("document.querySelectorAll('main img, main script').length"),
            Some(json!(0))
        );
    }
    browser.sees(markup);
    assert_eq!(browser.errors(), [""; 0]);

    // Even with the session's own proof, a form from elsewhere changes nothing.
    let proof = browser.evaluate("document.querySelector('[name=proof]').value").unwrap();
    let fields = format!(
        "<input name=proof value={proof}><input name=verdict value=merge><input name=id value=1><input name=other value=2>"
    );
    let form = format!("<form method=post action='{console}/decide'>{fields}<button>Win</button></form>");
    for (page, refusal) in [
        (serve(form.clone()), "did not come from the console"),
        (format!("data:text/html,{form}"), "Sign in"),
    ] {
        browser.go(&page);
        browser.click("button");
        browser.sees(refusal);
    }
    assert_eq!(world.count(""), 3);

    browser.go(&format!("{console}/{own}"));
    browser.click("#open-delete");
    browser.click("#delete [type=submit]");
    browser.sees("Every golden record");
    browser.go(&format!("{console}/{id}"));
    browser.click("#open-erase");
    browser.fill("[name=confirm]", &format!("{id}\n"));
    browser.sees("Erased #");
    assert_eq!(world.count(""), 1);
}

fn every_page_needs_a_session_and_its_role(mut world: World) {
    world.bank.insert(1, &olga());
    world.load();
    let apis = ["reader", "writer", "steward", "admin"].map(|role| world.api(role));
    let client = Api::at(&apis[0].origin, "");
    let cookies = apis.each_ref().map(|api| {
        let reply = client.get(&format!("/sign-in?token={}", api.token.as_ref().unwrap()));
        reply.header("set-cookie").split(';').next().unwrap().to_owned()
    });
    let status = |route: &str, cookie: &str| {
        let (method, path) = route.split_once(' ').unwrap();
        let body = if method == "POST" { "proof=0" } else { "" };
        let reply =
            client.send(method, &format!("/console/{}{path}", world.entity), &[("cookie", cookie)], body);
        (reply.status, reply.text.contains("needs the role"))
    };
    let routes: [&[&str]; 4] = [
        &["GET ", "GET /search", "GET /model", "GET /1"],
        &["GET /1/edit", "POST /1/edit", "POST /1/delete"],
        &["GET /review", "GET /audit", "POST /decide", "POST /undo", "POST /1/split"],
        &["GET /parked", "POST /parked", "POST /1/erase"],
    ];
    for (role, routes) in routes.into_iter().enumerate() {
        for route in routes {
            assert_eq!([status(route, ""), status(route, "onefold_session=1")], [(303, false); 2], "{route}");
            assert!(cookies[..role].iter().all(|cookie| status(route, cookie) == (403, true)), "{route}");
            let without_proof = if route.starts_with("POST") { 403 } else { 200 };
            assert_eq!(status(route, &cookies[role]), (without_proof, false), "{route}");
        }
    }
    client.send("GET", &format!("/v1/{}/1", world.entity), &[("cookie", &cookies[3])], "").expect(401);
    world.onefold(&["token", "revoke", "4"]).succeeds();
    assert_eq!(status("GET ", &cookies[3]).0, 303);
}
