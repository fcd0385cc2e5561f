//! Headless Chromium, driven through ChromeDriver. It can reach nothing but the loopback address.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Process, until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    driver: Api,
    session: String,
    _process: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let process = Process::spawn_program(Path::new("chromedriver"), profile.path(), &["--port=0"]);
        let port =
            || process.output().split_once("successfully on port ")?.1.split_once('.')?.0.parse::<u16>().ok();
        until("ChromeDriver listens", || port().is_some());
        let driver = Api::at(&format!("http://127.0.0.1:{}", port().unwrap()), "");
        let flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update \
                     disable-sync disable-dev-shm-usage no-proxy-server window-size=1400,1000";
        let mut args: Vec<String> = flags.split(' ').map(|flag| format!("--{flag}")).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium does not start as root with its sandbox.
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted =
            json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = driver.post("/session", json!({"capabilities": {"alwaysMatch": wanted}})).expect(200);
        let session = format!("/session/{}", started["value"]["sessionId"].as_str().unwrap());
        Self { driver, session, _process: process, _profile: profile }
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.driver.post(&format!("{}{path}", self.session), body).expect(200)["value"].take()
    }

    #[track_caller]
    pub fn go(&self, url: &str) {
        self.command("/url", json!({"url": url}));
    }

    /// `None` while the page is changing.
    pub fn evaluate(&self, expression: &str) -> Option<Value> {
        let script = json!({"script": format!("return {expression}"), "args": []});
        let reply = self.driver.post(&format!("{}/execute/sync", self.session), script);
        (reply.status == 200).then(|| reply.expect(200)["value"].take())
    }

    /// Waits for a whole page that shows this text.
    #[track_caller]
    pub fn sees(&self, text: &str) {
        let check =
            format!("document.readyState == 'complete' && document.body.innerText.includes({})", json!(text));
        until(&format!("the page shows {text:?}"), || self.evaluate(&check) == Some(true.into()));
    }

    #[track_caller]
    fn on(&self, selector: &str, action: &str, body: Value) {
        let element = self.command("/element", json!({"using": "css selector", "value": selector}));
        self.command(&format!("/element/{}/{action}", element[ELEMENT].as_str().unwrap()), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.on(selector, "click", json!({}));
    }

    /// Replaces a field's text. A line break presses Enter.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.on(selector, "clear", json!({}));
        self.on(selector, "value", json!({"text": text}));
    }

    #[track_caller]
    pub fn press(&self, key: char) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.command("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}));
    }

    /// The errors since it was last asked: of scripts, of the content policy, and of requests.
    pub fn errors(&self) -> Vec<String> {
        let entries = self.command("/se/log", json!({"type": "browser"}));
        entries.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the page\n{}", self.evaluate("document.body.innerText").unwrap_or_default());
        }
        self.driver.send("DELETE", &self.session, &[], "");
    }
}
