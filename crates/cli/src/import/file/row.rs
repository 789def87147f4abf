//! One row of cells, whose buffers serve for the whole file.

use std::ops::Range;

/// The text of one cell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell<'r> {
    pub text: &'r str,
    /// The format itself says that this is no number or boolean, as JSON's strings do.
    pub is_string: bool,
}

/// The cells of one row, by column.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The line that the row starts on.
    pub line: u64,
    text: String,
    cells: Vec<(Range<usize>, bool)>,
}

impl Row {
    /// Empties the row, for the one that starts on `line`.
    pub fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.cells.clear();
    }

    pub fn push(&mut self, text: &str) {
        self.set(self.cells.len(), Cell { text, is_string: false });
    }

    pub fn set(&mut self, column: usize, cell: Cell) {
        if self.cells.len() <= column {
            self.cells.resize(column + 1, (0..0, false));
        }
        self.cells[column] = (self.text.len()..self.text.len() + cell.text.len(), cell.is_string);
        self.text.push_str(cell.text);
    }

    /// The cell of `column`; an empty one past the row's end.
    pub fn cell(&self, column: usize) -> Cell<'_> {
        self.cells.get(column).map_or(Cell::default(), |(span, is_string)| Cell {
            text: &self.text[span.clone()],
            is_string: *is_string,
        })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.cell(column).text)
    }

    /// The number of cells.
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// The number of cells up to the last that holds anything.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|(span, _)| !span.is_empty()).map_or(0, |last| last + 1)
    }

    /// The bytes of all cells.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }
}
