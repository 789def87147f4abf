//! The schema's home: `tao_types`, in the database that holds shard 0.

use std::time::Duration;

use taograph_model::{AssocDef, AssocType, Declarations, ObjectDef, Schema};

use crate::dialect::{Dialect, separated};
use crate::migrate::set_meta;
use crate::{Result, Session};

const VERSION: &str = "schema_version";

impl Session<'_> {
    /// Reads the schema.
    pub async fn schema(&mut self) -> Result<Schema> {
        // One statement, so that the version is that of the types.
        let select = format!(
            "SELECT number, coalesce(inverse, 0), coalesce(ttl_ms, 0), kind, name FROM tao_types \
             UNION ALL SELECT 0, 0, 0, 'version', value FROM tao_meta WHERE name = '{VERSION}' ORDER BY 1"
        );
        let rows =
            self.collect(select, |row| Ok((row.ints()?, row.string(3)?, row.string(4)?))).await?;
        let (mut version, mut objects, mut assocs) = (0, Vec::new(), Vec::new());
        for ([_, inverse, ttl_ms], kind, name) in rows {
            let ttl = (ttl_ms > 0).then(|| Duration::from_millis(ttl_ms as u64));
            let inverse = (inverse > 0).then_some(AssocType(inverse as u16));
            match kind.as_str() {
                "object" => objects.push(ObjectDef { name, ttl }),
                "assoc" => assocs.push(AssocDef { name, inverse, ttl }),
                _ => version = name.parse().unwrap_or_default(),
            }
        }
        Ok(Schema::from((version, objects, assocs)))
    }

    /// Makes the schema declare `wanted`, unless that would strand stored data.
    pub async fn apply_schema(&mut self, wanted: &Declarations) -> Result<Schema> {
        let for_update = self.dialect.for_update();
        self.begin(&format!("SELECT 1 FROM tao_meta WHERE name = '{VERSION}' {for_update}"))
            .await?;
        let schema = self.schema().await?.evolve(wanted)?;
        self.end(&statements(self.dialect, &schema)).await?;
        Ok(schema)
    }
}

/// The statements that store `schema`.
pub(crate) fn statements(dialect: Dialect, schema: &Schema) -> String {
    let objects = schema.objects().map(|(n, def)| ("object", n.0, &def.name, None, def.ttl));
    let assocs = schema.assocs().map(|(n, def)| ("assoc", n.0, &def.name, def.inverse, def.ttl));
    let types: Vec<_> = objects.chain(assocs).collect();
    let rows = separated(&types, ",", |f, (kind, number, name, inverse, ttl)| {
        let null = || "NULL".to_owned();
        let inverse = inverse.map_or_else(null, |inverse| inverse.to_string());
        let ttl_ms = ttl.map_or_else(null, |ttl| ttl.as_millis().min(i64::MAX as u128).to_string());
        write!(f, "('{kind}', {number}, {}, {inverse}, {ttl_ms})", dialect.text(name))
    });
    let insert = if types.is_empty() {
        String::new()
    } else {
        format!("INSERT INTO tao_types VALUES {rows};")
    };
    format!(
        "DELETE FROM tao_types;{insert}{}",
        set_meta(dialect, VERSION, &schema.version().to_string())
    )
}
