//! What docs/architecture.md says of the code.

use std::{collections::HashMap, fs, path::Path};

use regex::Regex;

use crate::support::project_file;

/// The top-level module and the code of each source file, without comments and inline tests.
fn sources() -> Vec<(String, String)> {
    fn visit(path: &Path, module: &str, found: &mut Vec<(String, String)>) {
        if path.is_dir() {
            fs::read_dir(path)
                .unwrap()
                .for_each(|child| visit(&child.unwrap().path(), module, found));
        } else if path.extension().is_some_and(|extension| extension == "rs")
            && !path.ends_with("tests.rs")
        {
            let text = fs::read_to_string(path).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            found.push((module.into(), code.join("\n")));
        }
    }
    let mut found = Vec::new();
    for child in fs::read_dir(project_file("src")).unwrap() {
        let path = child.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if !["lib", "main", "testing"].contains(&module) {
            visit(&path, module, &mut found);
        }
    }
    found
}

/// The paths after each `crate::`, with one level of braces expanded.
fn imports(code: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let Some(group) = rest.strip_prefix('{') else {
            paths.push(first_word(rest).into());
            continue;
        };
        let mut depth = 0;
        paths.push(String::new());
        for character in group.chars() {
            match character {
                '}' if depth == 0 => break,
                ',' if depth == 0 => paths.push(String::new()),
                _ => {
                    depth += i32::from(character == '{') - i32::from(character == '}');
                    paths.last_mut().unwrap().push(character);
                }
            }
        }
    }
    paths.retain(|path| !path.trim().is_empty());
    paths
}

fn first_word(path: &str) -> &str {
    path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

#[test]
fn a_module_uses_only_those_that_are_listed_before_it() {
    let page = fs::read_to_string(project_file("docs/architecture.md")).unwrap();
    let first_cells = page.lines().filter_map(|line| line.split('|').nth(1)).collect::<String>();
    let listed = Regex::new(r"`(\w+)(?:/|\.rs)`").unwrap();
    let order: Vec<_> =
        listed.captures_iter(&first_cells).map(|found| found[1].to_owned()).collect();
    let rank = |module: &str| order.iter().position(|listed| listed == module);

    let lib = fs::read_to_string(project_file("src/lib.rs")).unwrap();
    let mut home = HashMap::new();
    for path in imports(lib.split_once("pub use ").unwrap().1) {
        let (module, items) = path.split_once("::").unwrap();
        for item in items.split([',', '{', '}']) {
            home.insert(item.trim().to_owned(), module.trim().to_owned());
        }
    }
    let mut checked = 0;
    for (module, code) in sources() {
        assert!(rank(&module).is_some(), "{module} is not listed");
        for path in imports(&code) {
            let name = first_word(&path);
            let used = home.get(name).map_or(name, String::as_str);
            assert!(
                used == "testing" || rank(used).is_some_and(|used| Some(used) <= rank(&module)),
                "{module} uses {used}"
            );
            checked += 1;
        }
    }
    assert!(checked > 500, "only {checked} imports were found");
}

#[test]
fn the_library_names_settings_and_the_command_line_has_a_flag_for_each() {
    let table = fs::read_to_string(project_file("src/cli/flag_names.rs")).unwrap();
    let flag = Regex::new(r#"[ "`]--[a-z][a-z-]*"#).unwrap();
    let setting = Regex::new(r"`[A-Z]\w+::\w+`").unwrap();
    let mut unused: Vec<_> = setting.find_iter(&table).map(|found| found.as_str()).collect();
    for (module, code) in sources().into_iter().filter(|(module, _)| module != "cli") {
        for found in flag.find_iter(&code) {
            // That one is Inspect's.
            assert!(
                found.as_str().ends_with("--no-log-samples"),
                "{module} names {}",
                found.as_str()
            );
        }
        for found in setting.find_iter(&code) {
            assert!(table.contains(found.as_str()), "{} has no flag", found.as_str());
            unused.retain(|name| *name != found.as_str());
        }
    }
    assert!(unused.is_empty(), "no message names {unused:?}");
}
