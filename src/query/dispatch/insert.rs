//! Collects the rows for a session's table. The session gets them only if all have come.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::{Dispatcher, Effect, ResultSink};
use crate::catalog::{Edit, Entry, IfExists, Relation, RowMemory, RowsBuilder};
use crate::error::{Error, Result};
use crate::sql::{Insert, InsertSource};

#[async_trait]
impl ResultSink for RowsBuilder {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        self.push(&batch).await
    }
}

impl Dispatcher {
    pub(super) async fn insert(&self, insert: Insert, source: InsertSource) -> Result<Effect> {
        let bound = self.request.parameters.batches();
        let columns = match &source {
            InsertSource::Query(plan) => Arc::clone(&plan.schema),
            InsertSource::Parameters(indices) => Arc::new(bound[0].schema().project(indices)?),
            InsertSource::Nothing => insert.declared.clone().unwrap_or_else(|| Schema::empty().into()),
        };
        let Some(mut rows) = self.planner.start_insert(&insert, &columns, self.row_memory()).await? else {
            return Ok(Effect::None);
        };
        match source {
            InsertSource::Query(plan) => self.execute(plan, &mut rows, false).await?,
            InsertSource::Parameters(indices) => {
                for batch in bound {
                    rows.push(&batch.project(&indices)?).await?;
                }
            }
            InsertSource::Nothing => {}
        }
        Ok(self.uncommitted(insert, rows))
    }

    /// The first batch gives the columns, even if it is empty.
    pub(super) async fn ingest(
        self,
        insert: Insert,
        mut batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> Result<Effect> {
        let first = batches.try_next().await?.ok_or_else(|| Error::invalid("the upload has no schema"))?;
        let Some(mut rows) = self.planner.start_insert(&insert, first.schema_ref(), self.row_memory()).await? else {
            return Ok(Effect::None);
        };
        let mut next = Some(first);
        while let Some(batch) = next {
            rows.push(&batch).await?;
            self.query.rows.store(rows.count, std::sync::atomic::Ordering::Relaxed);
            next = batches.try_next().await?;
        }
        Ok(self.uncommitted(insert, rows))
    }

    fn row_memory(&self) -> &Arc<RowMemory> {
        self.shared.row_shares.get(&*self.request.caller.user).unwrap_or(&self.shared.row_memory)
    }

    fn uncommitted(&self, Insert { name, if_exists, .. }: Insert, rows: RowsBuilder) -> Effect {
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
        Effect::EditOwn(edit, count)
    }
}
