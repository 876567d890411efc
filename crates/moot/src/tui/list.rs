//! A list whose cursor stays on its item, however the list changes around it.

use crossterm::event::KeyCode;

pub struct List<T> {
    pub items: Vec<T>,
    at: usize,
    top: usize,
    height: usize,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: Vec::new(), at: 0, top: 0, height: 1 }
    }
}

impl<T> List<T> {
    pub fn selected(&self) -> Option<&T> {
        self.items.get(self.at)
    }

    /// Returns whether there is such an item.
    pub fn select(&mut self, is_it: impl Fn(&T) -> bool) -> bool {
        self.items.iter().position(is_it).map(|at| self.at = at).is_some()
    }

    /// If the selected item has gone, the cursor stays where it was.
    pub fn replace(&mut self, items: Vec<T>, is_same: impl Fn(&T, &T) -> bool) {
        let moved = self.selected().and_then(|old| items.iter().position(|new| is_same(old, new)));
        self.at = moved.unwrap_or(self.at).min(items.len().saturating_sub(1));
        self.items = items;
    }

    pub fn press(&mut self, code: KeyCode) {
        let at = match code {
            KeyCode::Up | KeyCode::Char('k') => self.at.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.at + 1,
            KeyCode::PageUp => self.at.saturating_sub(self.height),
            KeyCode::PageDown => self.at + self.height,
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => usize::MAX,
            _ => self.at,
        };
        self.at = at.min(self.items.len().saturating_sub(1));
    }

    /// Scrolls as little as keeps the cursor among so many items.
    pub fn fit(&mut self, height: usize) {
        self.height = height.max(1);
        self.top = self.top.min(self.items.len().saturating_sub(self.height));
        self.top = self.top.clamp((self.at + 1).saturating_sub(self.height), self.at);
    }

    /// Those in sight, each with whether it is selected.
    pub fn visible(&self) -> impl Iterator<Item = (bool, &T)> {
        self.items.iter().enumerate().skip(self.top).take(self.height).map(|(index, item)| (index == self.at, item))
    }

    /// How many are out of sight, above and below.
    pub fn hidden(&self) -> (usize, usize) {
        (self.top, self.items.len().saturating_sub(self.top + self.height))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cursor_follows_its_item_and_stays_put_when_that_goes() {
        let mut list = List::default();
        list.replace(vec!['a', 'b', 'c'], char::eq);
        list.press(KeyCode::Down);
        list.replace(vec!['x', 'a', 'b', 'c'], char::eq);
        assert_eq!(list.selected(), Some(&'b'));
        list.replace(vec!['x', 'a', 'c'], char::eq);
        assert_eq!(list.selected(), Some(&'c'));
        list.replace(Vec::new(), char::eq);
        list.fit(5);
        assert_eq!((list.selected(), list.hidden()), (None, (0, 0)));
    }
}
