//! Collects the rows for a session's table. The session gets them only if all have come.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::{Effect, ResultSink, Work};
use crate::catalog::{Edit, Entry, IfExists, Relation, RowMemory, RowsBuilder};
use crate::error::{Error, Result};
use crate::sql::{Fill, FillSource};

#[async_trait]
impl ResultSink for RowsBuilder {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        self.push(&batch).await
    }
}

impl Work {
    pub(super) async fn fill(&self, fill: Fill, source: FillSource) -> Result<Effect> {
        let bound = self.request.parameters.batches();
        let columns = match &source {
            FillSource::Query(plan) => Arc::clone(&plan.schema),
            FillSource::Parameters(places) => Arc::new(bound[0].schema().project(places)?),
            FillSource::Nothing => fill.declared.clone().unwrap_or_else(|| Schema::empty().into()),
        };
        let Some(mut rows) = self.planner.start_fill(&fill, &columns, self.row_memory()).await? else {
            return Ok(Effect::None);
        };
        match source {
            FillSource::Query(plan) => self.execute(plan, &mut rows, false).await?,
            FillSource::Parameters(places) => {
                for batch in bound {
                    rows.push(&batch.project(&places)?).await?;
                }
            }
            FillSource::Nothing => {}
        }
        Ok(self.filled(fill, rows))
    }

    /// The first batch gives the columns, even if it is empty.
    pub(super) async fn ingest(
        self,
        fill: Fill,
        mut batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> Result<Effect> {
        let first = batches.try_next().await?.ok_or_else(|| Error::invalid("the upload has no schema"))?;
        let Some(mut rows) = self.planner.start_fill(&fill, first.schema_ref(), self.row_memory()).await? else {
            return Ok(Effect::None);
        };
        let mut next = Some(first);
        while let Some(batch) = next {
            rows.push(&batch).await?;
            self.query.rows.store(rows.count, std::sync::atomic::Ordering::Relaxed);
            next = batches.try_next().await?;
        }
        Ok(self.filled(fill, rows))
    }

    fn row_memory(&self) -> &Arc<RowMemory> {
        self.shared.row_shares.get(&*self.request.caller.user).unwrap_or(&self.shared.row_memory)
    }

    fn filled(&self, Fill { name, if_exists, .. }: Fill, rows: RowsBuilder) -> Effect {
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
