//! Takes the rows of a statement's query, and hands them to the writer.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, Schema, SchemaRef};
use async_trait::async_trait;

use crate::catalog::Assignment;
use crate::query::ResultSink;
use crate::query::dispatch::Authorized;
use crate::sql::{Action, RowChange};
use alula_core::error::{Error, Result};
use alula_core::exec::FileWriter;
use alula_core::runtime::checkpoint;
use alula_core::table::ChangedRows;
use alula_core::table::write::{FileLayout, WrittenFile};

/// Writes every row.
pub struct TableSink {
    writer: FileWriter,
    assignment: Arc<Assignment>,
    time_zone: Arc<str>,
    pub count: u64,
}

impl TableSink {
    pub fn new(dispatcher: Authorized<'_>, layout: FileLayout, assignment: Assignment) -> Result<Self> {
        let context = dispatcher.with_resources(dispatcher.planner.task_context())?;
        let writer = FileWriter::start(layout, &dispatcher.query.staging, &context)?;
        Ok(Self { writer, assignment: Arc::new(assignment), time_zone: dispatcher.planner.time_zone(), count: 0 })
    }

    /// For rows that have the layout's columns in its order.
    pub fn in_order(dispatcher: Authorized<'_>, layout: FileLayout) -> Result<Self> {
        let assignment = Assignment::in_order(&layout.schema, dispatcher.planner.time_zone());
        Self::new(dispatcher, layout, assignment)
    }

    async fn write(&mut self, batch: &RecordBatch, assignment: &Assignment) -> Result<()> {
        assignment.refuse_numbers_as_times(batch.schema_ref())?;
        for piece in assignment.pieces(batch) {
            checkpoint::pass().await;
            self.writer.push(assignment.apply(&piece)?).await?;
        }
        self.count += batch.num_rows() as u64;
        Ok(())
    }

    pub async fn finish(self) -> Result<Vec<WrittenFile>> {
        self.writer.finish().await
    }
}

#[async_trait]
impl ResultSink for TableSink {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        self.write(&batch, &Arc::clone(&self.assignment)).await
    }
}

/// Takes what the query of a `RowChange` finds. It writes the new rows, and notes the old ones that go.
pub struct ChangeSink {
    pub new_rows: TableSink,
    /// Of each clause.
    actions: Vec<Action>,
    assignments: Vec<Option<Assignment>>,
    /// Present if no row of the target may come twice.
    matched: Option<ChangedRows>,
    pub removed: ChangedRows,
    pub count: u64,
}

impl ChangeSink {
    pub fn new(new_rows: TableSink, change: &RowChange, found: &Schema) -> Result<Self> {
        Ok(Self {
            actions: change.clauses.iter().map(|clause| clause.action).collect(),
            assignments: change.assignments(&new_rows.assignment.schema, found, &new_rows.time_zone)?,
            matched: change.refuses_second_match().then(ChangedRows::default),
            new_rows,
            removed: ChangedRows::default(),
            count: 0,
        })
    }

    /// For each row, the clause that changes something.
    fn note_rows(&mut self, batch: &RecordBatch) -> Result<Vec<Option<usize>>> {
        let [ids, clauses] =
            [RowChange::ID_COLUMN, RowChange::CLAUSE_COLUMN].map(|it| batch.column(it).as_primitive_opt::<Int64Type>());
        let (ids, clauses) = ids.zip(clauses).ok_or_else(|| Error::internal("a change has found no row ids"))?;
        let mut applied = Vec::with_capacity(ids.len());
        for (id, clause) in ids.iter().zip(clauses) {
            if self.matched.as_mut().zip(id).is_some_and(|(matched, id)| !matched.insert(id)) {
                return Err(Error::invalid(
                    "MERGE has matched a row of the table with more than one row of the source, so nothing was \
                     changed; remove the source's duplicates, or make ON stricter",
                ));
            }
            let is_change = |clause: &usize| match self.actions[*clause] {
                Action::Insert => true,
                Action::Update | Action::Delete => id.is_some_and(|id| self.removed.insert(id)),
                Action::Nothing => false,
            };
            applied.push(clause.map(|clause| clause as usize).filter(is_change));
        }
        self.count += applied.iter().flatten().count() as u64;
        Ok(applied)
    }
}

#[async_trait]
impl ResultSink for ChangeSink {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        let applied = self.note_rows(&batch)?;
        for (clause, assignment) in self.assignments.iter().enumerate() {
            let Some(assignment) = assignment else { continue };
            let own: BooleanArray = applied.iter().map(|it| Some(*it == Some(clause))).collect();
            self.new_rows.write(&filter_record_batch(&batch, &own)?, assignment).await?;
        }
        Ok(())
    }
}
