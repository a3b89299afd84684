//! Collects the rows for a session's table. The session gets them only if all have come.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use futures::TryStreamExt;

use super::Authorized;
use crate::catalog::{Edit, Entry, IfExists, Relation, RowMemory, RowsBuilder};
use crate::query::{Answer, Outcome, ResultSink};
use crate::sql::{Insert, InsertSource, SessionChange};
use alula_core::error::{Error, Result};

#[async_trait]
impl ResultSink for RowsBuilder {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        self.push(&batch).await
    }
}

impl Authorized<'_> {
    pub(super) async fn insert(self, insert: Insert, mut source: InsertSource) -> Result<Answer> {
        let bound = self.request.parameters.batches();
        let mut uploaded = None;
        let columns = match &mut source {
            InsertSource::Query(plan) => Arc::clone(&plan.schema),
            InsertSource::Parameters(indices) => Arc::new(bound[0].schema().project(indices)?),
            InsertSource::Upload(batches) => {
                let first = batches.try_next().await?.ok_or_else(|| Error::invalid("the upload has no schema"))?;
                uploaded.insert(first).schema()
            }
            InsertSource::Nothing => insert.declared.clone().unwrap_or_else(|| Schema::empty().into()),
        };
        let Some(mut rows) = self.planner.start_insert(&insert, &columns, self.row_memory()).await? else {
            return Ok(Answer::DONE);
        };
        match source {
            InsertSource::Query(plan) => self.admit(&plan, &mut rows).await?.execute(plan).await?,
            InsertSource::Parameters(indices) => {
                for batch in bound {
                    rows.push(&batch.project(&indices)?).await?;
                }
            }
            InsertSource::Upload(mut batches) => {
                while let Some(batch) = uploaded {
                    rows.push(&batch).await?;
                    self.query.rows.store(rows.count, Relaxed);
                    uploaded = batches.try_next().await?;
                }
            }
            InsertSource::Nothing => {}
        }
        Ok(self.uncommitted(insert, rows))
    }

    fn row_memory(&self) -> &Arc<RowMemory> {
        self.shared.row_shares.get(&*self.request.caller.user).unwrap_or(&self.shared.row_memory)
    }

    fn uncommitted(&self, Insert { name, if_exists, .. }: Insert, rows: RowsBuilder) -> Answer {
        let count = rows.count;
        let rows = Arc::new(rows.finish());
        let edit = match self.request.temporary.find(&name).map(|found| &found.relation) {
            Some(Relation::Rows(table)) if if_exists == IfExists::Append => {
                Edit::Insert { name, table_id: table.table_id, rows }
            }
            _ => {
                let entry = Entry { name, relation: Relation::Rows(rows), definition: None, is_temporary: true };
                Edit::Put { entry: Arc::new(entry), if_exists }
            }
        };
        Answer { outcome: Outcome::Done(count), change: Some(SessionChange::EditTemporary(edit)) }
    }
}
