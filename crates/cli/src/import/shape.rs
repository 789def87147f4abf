//! How a row becomes an edge or an object, as learnt from all the rows of its file.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use taograph_model::{Fields, Id};

use super::columns::{Columns, SKIP, Subject, TIME};
use super::field::FieldColumn;
use super::file::{Input, Row};
use super::number::{self, DecimalMark};
use super::time::{TimeColumn, Unit};
use crate::ids::IdSpace;
use crate::output::quoted;

/// What the command line says about a file.
pub struct Reading {
    pub subject: Subject,
    pub columns: Vec<String>,
    pub time_unit: Option<Unit>,
    pub decimal: Option<DecimalMark>,
    /// The spaces of the ids, in the order of [`Subject::id_names`].
    pub spaces: [Option<IdSpace>; 2],
}

/// One edge, or one object with its id in both places.
#[derive(Debug)]
pub struct Record {
    pub line: u64,
    pub ids: [Id; 2],
    pub time: i64,
    pub fields: Fields,
}

/// How a row becomes a [`Record`].
pub struct Shape {
    pub subject: Subject,
    pub format: String,
    pub columns: Columns,
    pub time: Option<(usize, TimeColumn)>,
    pub fields: Vec<FieldColumn>,
    pub spaces: [Option<IdSpace>; 2],
    decimal: Option<DecimalMark>,
    /// Semicolons are what spreadsheets write where the decimal mark is a comma.
    points_are_doubtful: bool,
    /// In JSON a missing key is an empty cell, but a short row of a table has lost one.
    short_rows_allowed: bool,
}

impl Shape {
    pub fn of(input: &mut Input, reading: Reading) -> Result<Shape> {
        let Reading { subject, columns, time_unit, decimal, spaces } = reading;
        let columns = Columns::of(input, subject, &columns)?;
        let (mut time, mut fields) = (None, Vec::new());
        for (column, name) in columns.names.iter().enumerate() {
            if name == TIME && subject == Subject::Assocs {
                time = Some((column, TimeColumn::new(time_unit)));
            } else if name != SKIP && !columns.ids.contains(&column) {
                fields.push(FieldColumn::new(name.clone(), column, decimal));
            }
        }
        ensure!(
            time.is_some() || time_unit.is_none(),
            "--time-unit is given, but no column is headed like a time: name it with --columns"
        );
        Ok(Shape {
            subject,
            format: input.format(),
            columns,
            time,
            fields,
            spaces,
            decimal,
            points_are_doubtful: input.has_semicolons(),
            short_rows_allowed: input.keys().is_some(),
        })
    }

    /// Checks one row, and learns from it.
    pub fn observe(&mut self, row: &Row) -> Result<()> {
        let width = self.columns.names.len();
        ensure!(
            row.filled_width() <= width,
            "expected {width} cells but found {}; a cell that holds the separator needs quotes",
            row.filled_width()
        );
        ensure!(
            row.width() >= width || self.short_rows_allowed,
            "expected {width} {} cells but found {}, starting with {}",
            self.format,
            row.width(),
            quoted(row.cell(0).text)
        );
        self.ids(row)?;
        if let Some((column, time)) = &mut self.time {
            let observed = time.observe(&number_at(row, *column, self.decimal), row.line);
            observed.with_context(|| self.columns.label(*column))?;
        }
        for field in &mut self.fields {
            let cell = row.cell(field.column);
            if !cell.text.is_empty() {
                field.observe(cell, row.line);
            }
        }
        Ok(())
    }

    /// Refuses a column that can be read in two ways, once every row has been observed.
    pub fn check_columns(&self) -> Result<()> {
        self.time.iter().try_for_each(|(_, time)| time.check())?;
        for field in self.fields.iter().filter(|_| self.points_are_doubtful) {
            field.check_points().with_context(|| self.columns.label(field.column))?;
        }
        Ok(())
    }

    fn ids(&self, row: &Row) -> Result<[Id; 2]> {
        let id = |end: usize| {
            let column = self.columns.ids[end];
            let id = number::id(&number_at(row, column, self.decimal), self.spaces[end]);
            id.with_context(|| self.columns.label(column))
        };
        Ok([id(0)?, id(self.columns.ids.len() - 1)?])
    }

    pub fn record(&self, row: &Row) -> Result<Record> {
        let time = self
            .time
            .as_ref()
            .map(|(column, time)| time.millis(&number_at(row, *column, self.decimal)));
        let mut fields = Fields::default();
        for field in &self.fields {
            let text = row.cell(field.column).text;
            if !text.is_empty() {
                fields.insert(field.name.clone(), field.value(text)?);
            }
        }
        Ok(Record { line: row.line, ids: self.ids(row)?, time: time.unwrap_or(Ok(0))?, fields })
    }

    pub fn check_size(&self, row: &Row) -> Result<()> {
        let fields = self.record(row)?.fields;
        Ok(match self.subject {
            Subject::Assocs => fields.check_for_edge(),
            Subject::Objects => fields.check_for_object(),
        }?)
    }
}

fn number_at(row: &Row, column: usize, mark: Option<DecimalMark>) -> Cow<'_, str> {
    number::plain(row.cell(column).text, mark)
}
