//! Ranks a short list, such as the operations or the agents, by plain words.

/// The items that match a word of `query`, best first; those that tie keep their order.
///
/// `fields` gives an item's texts, each with its weight. A word counts for more the fewer items have
/// it, and matches any word that starts with its stem.
pub fn by_words<T>(query: &str, items: Vec<T>, fields: impl Fn(&T) -> Vec<(u32, String)>) -> Vec<T> {
    let texts: Vec<Vec<(u32, String)>> = items
        .iter()
        .map(|item| fields(item).into_iter().map(|(weight, text)| (weight, text.to_lowercase())).collect())
        .collect();
    let mut scores = vec![0.0; items.len()];
    for stem in words(&query.to_lowercase()).take(32).map(stem) {
        let matches = |word: &str| if stem.len() < 3 { word == stem } else { word.starts_with(stem) };
        let weight = |fields: &Vec<(u32, String)>| {
            fields.iter().filter(|(_, text)| words(text).any(matches)).map(|(weight, _)| *weight).sum()
        };
        let weights: Vec<u32> = texts.iter().map(weight).collect();
        let rarity =
            (1.0 + items.len() as f64 / weights.iter().filter(|weight| **weight > 0).count().max(1) as f64).ln();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += rarity * f64::from(weight));
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(items).filter(|(score, _)| *score > 0.0).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, item)| item).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    const FILLER: [&str; 16] =
        ["a", "an", "and", "for", "i", "in", "is", "it", "me", "my", "of", "on", "or", "that", "the", "to"];
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !FILLER.contains(word))
}

fn stem(word: &str) -> &str {
    ["ing", "ers", "er", "ed", "es", "s", "e"]
        .into_iter()
        .find_map(|ending| word.strip_suffix(ending).filter(|stem| stem.len() >= 4))
        .unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_words_count_most_and_endings_do_not() {
        let items = vec!["writes rust code", "reviews rust code", "plans releases"];
        assert_eq!(
            by_words("a Rust reviewer", items, |text| vec![(1, text.to_string())]),
            ["reviews rust code", "writes rust code"]
        );
    }
}
