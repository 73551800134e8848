//! Headless Chromium, driven through the DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use tempfile::TempDir;

use crate::support::*;

/// The protocol runs over descriptors 3 and 4, which only a shell can set up without `unsafe`.
const LAUNCH: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null"#;
const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let mut browser = Self::start();
        browser.call("Page.navigate", json!({"url": url}));
        browser.wait_for_text("#connection", "Live");
        browser
    }

    /// On a blank page.
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH, "sh"]).args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
        // As root, Chromium will not start with its sandbox.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut messages = output.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
            messages.try_for_each(|message| sender.send(message))
        });
        let mut browser = Self { child, messages, session: None, calls: 0, events: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1280);
        browser
    }

    /// Goes to `url`, and cancels the dialog that asks for a password.
    pub fn cancel_login(&mut self, url: &str) {
        self.call("Fetch.enable", json!({"handleAuthRequests": true}));
        self.send("Page.navigate", json!({"url": url})).unwrap();
        loop {
            let event = self.messages.recv_timeout(PATIENCE).expect("no password was asked for");
            let request = json!({"requestId": event["params"]["requestId"]});
            if event["method"] == "Fetch.requestPaused" {
                self.send("Fetch.continueRequest", request).unwrap();
            } else if event["method"] == "Fetch.authRequired" {
                let cancel = json!({"authChallengeResponse": {"response": "CancelAuth"}});
                self.call("Fetch.continueWithAuth", merged(request, cancel));
                return;
            }
        }
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes())
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        const ABSENT: &str = "no answer from `chromium`; is it on PATH?";
        self.send(method, params).expect(ABSENT);
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect(ABSENT);
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.call("Runtime.evaluate", params);
        assert!(outcome["exceptionDetails"].is_null(), "{script}: {outcome}");
        outcome["result"]["value"].take()
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
    }

    /// What can be seen of the matching elements, with single spaces.
    pub fn text(&mut self, selector: &str) -> String {
        let visible = format!("[...document.querySelectorAll({})].filter(e => e.checkVisibility())", json!(selector));
        let text = self.evaluate(&format!("{visible}.map(e => e.innerText ?? e.textContent).join(' ')"));
        Vec::from_iter(text.as_str().unwrap().split_whitespace()).join(" ")
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, expected: &str) {
        let mut seen = String::new();
        wait_for(&format!("`{expected}` in {selector}"), || {
            let text = self.text(selector);
            if text != seen {
                println!("{selector}: {text}");
            }
            seen = text;
            seen.contains(expected)
        });
    }

    /// Whether the page needs no sideways scroll.
    pub fn fits(&mut self) -> bool {
        self.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth") == true
    }

    /// How many of the matching elements reach past the box that holds them.
    pub fn cut_short(&mut self, selector: &str) -> u64 {
        let box_of = "e.closest('th, a, button').getBoundingClientRect().right + 1";
        let is_cut = format!(
            "e.getBoundingClientRect().right > Math.min({box_of}, e.parentNode.getBoundingClientRect().right + 1)"
        );
        let cut = format!("[...document.querySelectorAll({})].filter(e => {is_cut}).length", json!(selector));
        self.evaluate(&cut).as_u64().unwrap()
    }

    /// Clicks the first matching element that holds `text`.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        self.wait_for_text(selector, text);
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate(&format!("{all}.find(e => e.textContent.includes({})).click()", json!(text)));
    }

    /// With a finger.
    pub fn tap(&mut self, selector: &str) {
        self.call("Emulation.setTouchEmulationEnabled", json!({"enabled": true}));
        let edges = self.evaluate(&format!(
            "(e => (e.scrollIntoView({{block: 'center'}}), e.getBoundingClientRect()))(document.querySelector({})).toJSON()",
            json!(selector)
        ));
        let [x, y] = [["left", "right"], ["top", "bottom"]]
            .map(|ends| ends.iter().map(|end| edges[end].as_f64().unwrap() / 2.0).sum::<f64>());
        self.call("Input.dispatchTouchEvent", json!({"type": "touchStart", "touchPoints": [{"x": x, "y": y}]}));
        self.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}));
    }

    pub fn focus(&mut self, selector: &str) {
        self.evaluate(&format!("document.querySelector({}).focus()", json!(selector)));
    }

    /// `key` is such as `Enter`, and `code` its Windows key code.
    pub fn press(&mut self, (key, code): (&str, u8)) {
        let text = if key == "Enter" { "\r" } else { "" };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Replaces what the field holds.
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.focus(selector);
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn resize(&mut self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    fn events(&mut self, methods: &[&str]) -> Vec<Value> {
        self.evaluate("0");
        let named = self.events.iter().filter(|event| methods.iter().any(|method| event["method"] == *method));
        named.map(|event| event["params"].clone()).collect()
    }

    /// Everything that the console has shown: exceptions, messages, failed requests and breaches of the policy.
    pub fn console(&mut self) -> Vec<Value> {
        self.events(&["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"])
    }

    pub fn requested_urls(&mut self) -> Vec<String> {
        let requests = self.events(&["Network.requestWillBeSent"]);
        requests.iter().map(|sent| sent["request"]["url"].as_str().unwrap().to_owned()).collect()
    }
}

impl Drop for Browser {
    /// Asked to close, it also ends its other processes.
    fn drop(&mut self) {
        self.session = None;
        let _ = self.send("Browser.close", json!({}));
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
