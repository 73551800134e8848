//! The page on a small touch screen.

use super::*;

#[test]
#[ignore = "needs chromium"]
fn long_names_and_small_means_are_shown_whole_at_320_pixels() {
    avoid_midnight();
    let sieve = Sieve::start(json!({}));
    let apps = ["prod-eu", "prod-us", "staging"].map(|end| format!("customer-support-assistant-{end}"));
    for app in &apps {
        sieve.decide(app, app);
        score(&sieve, app, "toxicity", 0.00025);
    }
    let mut browser = page_of(&sieve);
    browser.wait_for_text("#scores", "0.00025");
    for width in [1280, 320] {
        browser.resize(width);
        wait_for("the page to fit", || browser.fits());
        for list in ["#scores", "#apps", "#recent .app"] {
            apps.iter().for_each(|app| browser.wait_for_text(list, app));
            assert_eq!(browser.cut_short(&format!("{list} .name")), 0, "{list} at {width}");
        }
    }
    assert_quiet(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn a_touch_pauses_the_recent_decisions() {
    avoid_midnight();
    let sieve = Sieve::start(json!({}));
    sieve.decide("shop", "earlier");
    let mut browser = page_of(&sieve);
    browser.resize(360);
    browser.wait_for_text("#recent", "earlier");
    browser.tap("#recent button");
    browser.wait_for_text("#answer", "Evaluated earlier");

    sieve.decide("shop", "later");
    browser.wait_for_text("#summary", "2 of 2 records");
    assert!(!browser.text("#recent").contains("later"));
    browser.tap("#pause");
    browser.wait_for_text("#recent", "later");
}
