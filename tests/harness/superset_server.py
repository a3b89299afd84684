"""Sets up an empty Superset and serves it on a free port. Runs in Superset's own environment."""

import sys

from superset.app import create_app
from superset.extensions import appbuilder, db
from werkzeug.serving import make_server

app = create_app()
with app.app_context():
    # The same tables as `superset db upgrade` arrives at, without its hundreds of migrations.
    appbuilder.sm.user_model.metadata.create_all(db.engine)
    appbuilder.add_permissions(update_perms=True)
    appbuilder.sm.sync_role_definitions()
    appbuilder.sm.add_user("admin", "A", "B", "admin@example.com", appbuilder.sm.find_role("Admin"), sys.argv[1])
    db.session.commit()
server = make_server("127.0.0.1", 0, app)
print(f"port: {server.port}", flush=True)
server.serve_forever()
