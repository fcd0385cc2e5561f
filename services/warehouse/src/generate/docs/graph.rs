//! Draws boxes and the arrows between them, from left to right.

use maud::{Markup, html};

const WIDTH: usize = 250;
const GAP: usize = 60;
const LINE: usize = 17;
const PADDING: usize = 12;
/// The characters that fit in a box.
const LETTERS: usize = 33;

struct Card {
    class: &'static str,
    lines: Vec<String>,
    inputs: Vec<usize>,
    layer: usize,
    top: usize,
}

impl Card {
    fn left(&self) -> usize {
        1 + self.layer * (WIDTH + GAP)
    }

    fn height(&self) -> usize {
        self.lines.len() * LINE + PADDING
    }
}

#[derive(Default)]
pub struct Graph(Vec<Card>);

impl Graph {
    /// The first line is its title. Gives the number by which later boxes name it as an input.
    pub fn add(
        &mut self,
        class: &'static str,
        lines: impl IntoIterator<Item = String>,
        inputs: Vec<usize>,
    ) -> usize {
        // Outputs that follow one another go down the page.
        let after = |input: &Card| input.layer + usize::from(class != "output" || input.class != class);
        let layer = inputs.iter().map(|&input| after(&self.0[input])).max().unwrap_or(0);
        let bottoms =
            self.0.iter().filter(|card| card.layer == layer).map(|card| card.top + card.height() + PADDING);
        let top = bottoms.max().unwrap_or(1);
        self.0.push(Card { class, lines: lines.into_iter().collect(), inputs, layer, top });
        self.0.len() - 1
    }

    pub fn draw(&self, label: &str) -> Markup {
        let width = self.0.iter().map(|card| card.left() + WIDTH + 1).max().unwrap_or(0);
        let height = self.0.iter().map(|card| card.top + card.height() + 1).max().unwrap_or(0);
        let arrow = |from: &Card, to: &Card| {
            if from.layer == to.layer {
                return format!("M{} {}V{}m-4 -7l4 7l4 -7", to.left() + GAP, from.top, to.top);
            }
            let ((x1, y1), (x2, y2)) = ((from.left() + WIDTH, from.top + LINE), (to.left(), to.top + LINE));
            format!("M{x1} {y1}C{} {y1} {} {y2} {x2} {y2}m-7 -4l7 4l-7 4", x1 + GAP / 2, x2 - GAP / 2)
        };
        let cut = |line: &str| match line.char_indices().nth(LETTERS) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line.to_owned(),
        };
        html! { figure { svg width=(width) height=(height) role="img" aria-label=(label) {
            @for card in &self.0 { @for &input in &card.inputs { path d=(arrow(&self.0[input], card)) {} } }
            @for card in &self.0 {
                g.(card.class) transform=(format!("translate({} {})", card.left(), card.top)) {
                    title { (card.lines.join("\n")) }
                    rect width=(WIDTH) height=(card.height()) rx="6" {}
                    @for (at, line) in card.lines.iter().enumerate() { text.head[at == 0] x="10" y=((at + 1) * LINE + 2) { (cut(line)) } }
                }
            }
        } } }
    }
}
