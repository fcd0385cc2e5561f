//! `${NAME}` in a config value.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// In a URL, a variable that stands for the user or the password is taken literally, so that a
/// password may hold `@`, `/` or `%`.
pub fn expand(text: &str, is_url: bool, variable: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let (name, after) = after.split_once('}').ok_or("`${` has no closing `}`")?;
        let value = variable(name).ok_or_else(|| {
            format!("the environment variable {name} is not set. Set it with: export {name}=...")
        })?;
        expanded.push_str(before);
        if is_url && expanded.contains("://") && after.contains('@') {
            let parts = value.splitn(if names_a_user(&expanded) { 1 } else { 2 }, ':');
            let parts: Vec<_> =
                parts.map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string()).collect();
            expanded.push_str(&parts.join(":"));
        } else {
            expanded.push_str(&value);
        }
        rest = after;
    }
    Ok(expanded + rest)
}

/// If not, the variable may hold both, as `user:password`.
fn names_a_user(url_so_far: &str) -> bool {
    !url_so_far.ends_with("://")
}
