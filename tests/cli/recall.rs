//! Search and the packet.

use serde_json::Value;

use crate::support::*;

/// Entries with these titles and bodies, newest first.
fn entries(entries: impl IntoIterator<Item = (String, String)>) -> String {
    entries.into_iter().map(|(title, body)| format!("## [2026-01-01-000000] {title}\n\n{body}\n\n")).collect()
}

pub fn real_tokens(text: &str) -> usize {
    let tokenizers = [tiktoken_rs::cl100k_base_singleton(), tiktoken_rs::o200k_base_singleton()];
    tokenizers.iter().map(|tokenizer| tokenizer.encode_ordinary(text).len()).max().unwrap()
}

#[test]
fn search_finds_stems_identifier_parts_accents_and_cjk() {
    let project = Project::with_tasks("- [ ] Rotate the signing keys\n");
    let learnings = [
        ("Cached queries go stale", "Nothing else."),
        ("The parser", "See parseHTTPResponse in src/net_io/client.rs."),
        ("Café menus", "Straße and naïve."),
        ("数据库连接池耗尽", "需要限制并发。"),
        ("Ошибка сети", "GitHub was down; making do."),
    ];
    project.write(LEARNINGS, entries(learnings.map(|(title, body)| (title.into(), body.into()))));
    project.write(".context/conventions/style.md", "- Indent with tabs\n");
    project.write(".context/ARCHITECTURE.md", "# A\n<!-- zebra -->\n## Storage\nPostgres holds the orders.\n");
    let cases = [
        ("caching a query", "Cached"),
        ("http response", "The parser"),
        ("netIo", "The parser"),
        ("client.rs", "The parser"),
        ("CAFE", "Café"),
        ("strasse", "Café"),
        ("nai\u{308}ve", "Café"),
        ("连接池", "数据库"),
        ("ОШИБКА", "Ошибка"),
        ("github", "Ошибка"),
        ("make", "Ошибка"),
        ("tab", "Indent"),
        ("postgres", "Storage"),
        ("signed key", "Rotate"),
    ];
    for (query, expected) in cases {
        let found = project.ctx(&format!("search '{query}' --json")).ok().list();
        assert!(
            found.first().is_some_and(|hit| hit["title"].as_str().unwrap().starts_with(expected)),
            "{query}: {found:?}"
        );
        project.ctx(&format!("show {}", found[0]["id"])).ok().says(expected).says(&format!(
            "{}:{}",
            found[0]["file"].as_str().unwrap(),
            found[0]["line"]
        ));
    }
    for query in ["zebra", "arse", "'?!'", "postgres --kind decision"] {
        assert_eq!(project.ctx(&format!("search {query} --json")).ok().stdout, "[]\n", "{query}");
    }
    project.ctx("show nothing").exits(1);
}

#[test]
fn titles_weigh_more_and_superseded_entries_rank_last_even_when_archived() {
    let project = Project::with_tasks("");
    project.sh("ctx add decision 'Redis, Redis for sessions' && ctx add decision Cookies -r 'not redis' --supersedes sessions && ctx add decision 'Redis for queues'").ok();
    for _ in 0..2 {
        assert_eq!(
            project.ctx("search redis --json").ok().column("title"),
            ["Redis for queues", "Cookies", "Redis, Redis for sessions"]
        );
        project.ctx("search redis").ok().says("[superseded]");
        project.ctx("compact").ok();
    }
    assert_eq!(project.ctx("search redis --limit 1 --json").ok().list().len(), 1);
}

#[test]
fn the_packet_picks_by_relevance_and_says_what_it_left_out() {
    let project =
        Project::with_tasks("- [ ] Retry failed webhooks #id:hooks\n  - 2026-01-02 half done\n- [ ] Other\n");
    let title = |n| if n == 1500 { "Webhook retries need jitter".into() } else { format!("Finding {n}") };
    project.write(LEARNINGS, entries((0..2000).map(|n| (title(n), format!("Body number {n} of this file.")))));
    project.sh("ctx add convention 'Use tabs' && ctx session save 'Stopped at the queue'").ok();
    let packet = project.ctx("agent --budget 4000").ok().never_says("<!--").stdout;
    let places = [
        "Never commit a password",
        "Use tabs",
        "Stopped at the queue",
        "half done",
        "Body number 1500 ",
        "entries not shown",
        "ctx search",
    ];
    assert!(places.map(|text| packet.find(text).unwrap_or_else(|| panic!("{text}: {packet}"))).is_sorted());
    assert_eq!(project.ctx("agent --budget 4000 --task hooks").ok().stdout, packet);
    assert!(real_tokens(&packet) <= 4000);

    let json = project.ctx("agent --format json --budget 4000").ok();
    let view: Value = json.json();
    assert!(real_tokens(&json.stdout) <= 4000 && view["tokens_used"].as_u64().unwrap() <= 4000);
    assert_eq!(
        (&view["tasks"][0], view["constitution"].as_array().unwrap().len()),
        (&"- [ ] Retry failed webhooks #id:hooks".into(), 3)
    );
    assert!(
        ["generated", "budget", "read_order", "conventions", "decisions", "learnings", "summaries", "instruction"]
            .iter()
            .all(|key| !view[key].is_null())
    );

    project.agent("");
    project.run("--max-iterations 1").exits(11);
    assert!(
        project.read("../prompt-1").contains("Body number 1500 ")
            && project.read("../prompt-1").contains("Do not read the files")
    );
}

#[test]
fn packets_are_within_budget_by_real_tokenizers() {
    let mut seed = 1_u64;
    let mut noise = |alphabet: &str| -> String {
        let letters: Vec<char> = alphabet.chars().collect();
        let pick = |_| {
            (
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1),
                letters[(seed >> 33) as usize % letters.len()],
            )
                .1
        };
        (0..200).map(pick).collect()
    };
    let bodies = [
        "The connection pool runs dry when workers hold a transaction open while they wait for the payment provider.".to_owned(),
        "当工作进程在等待支付服务响应时仍然持有事务，数据库连接池就会耗尽，因此必须先提交再调用外部接口。".into(),
        "當工作行程在等待支付服務回應時仍然持有交易，資料庫連線池就會耗盡，因此必須先提交再呼叫外部介面。".into(),
        "작업자가 결제 응답을 기다리는 동안 트랜잭션을 열어 두면 연결 풀이 고갈됩니다. Пул соединений исчерпан. 🙈🧵".into(),
        "Yhteysallas tyhjenee, kun työntekijät pitävät tapahtuman auki odottaessaan maksupalveluntarjoajaa.".into(),
        "```rust\nfn f<'a>(x: &'a [u8]) -> Result<Vec<u32>, E> {\n\tx.iter().map(|&b| (b as u32 ^ 0x9e37_79b9) >> 3).collect::<_>()?\n}\n```".into(),
        noise("0123456789abcdef"),
        noise("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"),
    ];
    for body in bodies {
        let project = Project::with_tasks("- [ ] pools\n");
        project.write(
            LEARNINGS,
            entries((0..300).map(|n| {
                (
                    format!("Pool {} {n}", body.chars().skip(8).take(20).collect::<String>().replace('\n', " ")),
                    format!("{body}\n\n").repeat(3),
                )
            })),
        );
        for budget in [500, 4000] {
            for command in ["agent", "load"] {
                let used = real_tokens(&project.ctx(&format!("{command} --budget {budget}")).ok().stdout);
                assert!(
                    used <= budget && (budget < 4000 || used > budget / 8),
                    "{command}: {used} of {budget} for {body}"
                );
            }
        }
    }
}

#[test]
fn the_constitution_is_always_whole() {
    let project = Project::with_tasks("- [ ] task\n");
    project.write(
        ".context/CONSTITUTION.md",
        (0..900).map(|n| format!("- [ ] Rule number {n}\n")).collect::<String>(),
    );
    project.ctx("agent --budget 100").ok().says("Rule number 899").says("- [ ] task").says("exceed the budget");
    project.ctx("load --budget 100").ok().says("Rule number 899").says("Left out");
    let hook = project.ctx("agent --hook").ok().says("cut short");
    assert!(hook.stdout.len() <= 9000);
    project.append(".context/CONSTITUTION.md", "<!-- note --> After a comment\n<!-- never closed\n- Below it\n");
    project.ctx("agent").ok().says("After a comment").says("Below it");
    project.write(TASKS, "<<<<<<< broken\n");
    project.ctx("agent").ok().says("Rule number 899").says("TASKS.md:1");
}

#[test]
fn the_budget_and_the_cooldown_are_the_go_tools() {
    let project = Project::with_tasks("");
    project.write(".ctxrc", "token_budget: 1234\n");
    assert_eq!(project.ctx("agent --format json").ok().json()["budget"], 1234);
    assert_eq!(project.sh("CTX_TOKEN_BUDGET=999 ctx agent --format json").ok().json()["budget"], 999);
    assert_eq!([0, 1].map(|_| project.ctx("agent --session 7").ok().stdout.is_empty()), [false, true]);
    project.ctx("agent --session 7 --cooldown 0").ok().says("Constitution");
    project.ctx("load --raw").ok().says("<!-- Rules");
}
