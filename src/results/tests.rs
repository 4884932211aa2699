use super::*;

fn read(output: &str) -> Results {
    let mut reader = LineReader::default();
    output.as_bytes().chunks(7).for_each(|piece| reader.feed(piece));
    reader.finish()
}

fn counts(results: &Results) -> (u64, u64, u64) {
    let Counts { passed, failed, skipped } = results.counts();
    (passed, failed, skipped)
}

#[test]
fn each_runners_output_gives_its_counts_and_its_failures() {
    let outputs = [
        "test m::a ... ok\ntest m::b ... FAILED\ntest c ... ignored, later\n\n---- m::b stdout ----\nleft != right\n\nfailures:\n    m::b\n",
        "=== RUN   a\n--- PASS: a (0.00s)\n=== RUN   b\n    x_test.go:9: left != right\n--- FAIL: b (0.00s)\n=== RUN   c\n--- SKIP: c (0.00s)\n",
        "TAP version 13\nok 1 - a\n    not ok 2 - b\n      ---\n      error: left != right\n      stack: |-\n        x\nok 3 c # SKIP\n1..3\n",
        "FAIL: b (m.b)\n------\nTraceback (most recent call last):\n  File x\nleft != right\n\n------\nRan 3 tests in 0.0s\n\nFAILED (failures=1, skipped=1)\n",
        "  \x1b[1m● m › b\x1b[22m\r\n\r\n    left != right\r\n      at x\r\nTests:       1 failed, 1 skipped, 1 passed, 3 total\r\n",
    ];
    for output in outputs {
        let results = read(output);
        let failing: Vec<_> = results.failing().collect();
        assert_eq!((counts(&results), failing.len(), &*failing[0].name), ((1, 1, 1), 1, "b"), "{output}");
        assert!(failing[0].message.ends_with("left != right"), "{failing:?}");
    }
    for totals in [
        "      Tests  1 failed | 1 passed | 1 skipped (3)",
        "  1 passing (3ms)\n  1 pending\n  1 failing",
        "✔ a (0.5ms)\n✖ b (1.25ms)\n﹣ c (0.1ms) # SKIP\n✖ failing tests:\n✖ b (1.25ms)",
        "(pass) m > a [0.1ms]\n(fail) b\n(skip) c\n\n1 tests failed:\n(fail) b",
        "  PASS [   0.1s] (1/2) x m::a\n  FAIL [   0.1s] x b\n  SKIP [       ] x c\n Summary [ 1s] 2 run\n  FAIL [   0.1s] x b",
        "TAP version 13\n# a\nok 1 equal\nok 2 equal\n# b\nnot ok 3 equal\nok 4 equal\n# SKIP c\n1..4\n# tests 4",
        "test a ... Name: \nok\ntest b ... loud\nFAILED\ntest c ... ignored",
    ] {
        assert_eq!(counts(&read(totals)), (1, 1, 1), "{totals}");
    }
    assert_eq!(
        read("ok 1 thing is left\nok  \texample.com/m\t0.1s\nTests are fun\nERROR: no (such) luck\n").or_none(),
        None
    );
}

#[test]
fn a_report_is_read_whole_or_not_at_all() {
    let xml = "\u{feff}<?xml version='1.0'?><testsuites><testsuite><testcase name='a'/><testcase classname='m' name='b &amp; c'>\
        <failure>1 &lt; <![CDATA[2]]></failure><system-out>noise</system-out></testcase><testcase name='d'><skipped/></testcase>\
        </testsuite></testsuites>";
    let results = junit::read(xml).unwrap();
    assert_eq!(
        (counts(&results), results.describe_failures().unwrap()),
        ((1, 1, 1), "FAILED m::b & c\n    1 < 2".into())
    );
    assert_eq!((junit::read(&xml[..xml.len() - 13]), junit::read("<html/>")), (None, None));
}

#[test]
fn a_move_or_a_new_name_loses_no_test_and_a_skip_or_a_deletion_does() {
    let before = read("test m::a ... ok\ntest m::b ... ok\ntest m::c ... FAILED\n");
    let lost = |now: &str| before.lost_in(read(now).or_none().as_ref(), &Edits::default());
    assert!(lost("test n::a ... ok\ntest m::renamed ... ok\ntest m::c ... ok\n").is_empty());
    assert_eq!(lost("test m::a ... ignored\ntest m::b ... ok\ntest m::c ... ok\ntest m::new ... ok\n"), ["m::a"]);
    assert_eq!(lost("test m::a ... ok\ntest m::b ... ok\ntest m::new ... ok\n"), ["m::c"]);
    assert_eq!(lost("all is well").len(), 3);
}

#[test]
fn the_diff_tells_a_rename_from_a_deletion_beside_a_new_test() {
    let before = read("test a ... ok\n");
    let lost = |diff: &str| before.lost_in(Some(&read("test b ... ok\n")), &Edits::read(diff));
    assert!(lost("@@\n-fn a() {\n+fn b() {\n").is_empty());
    assert!(lost("@@\n-fn a() {\n-  one()\n@@\n+  fn b() {\n+    one()\n").is_empty());
    assert_eq!(lost("@@\n-fn a() {\n-  one()\n+fn b() {\n+  two()\n"), ["a"]);
    assert_eq!(lost("@@\n-fn a() { one() }\n+fn b() { two() }\n"), ["a"]);
}
