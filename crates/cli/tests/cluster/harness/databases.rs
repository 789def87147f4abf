//! Runs a test on some of the databases, side by side.

use taograph_lab::{Dialect, Server};
use tokio::sync::Semaphore;

/// However many cores there are, the tests must fit a server's default limit of connections.
static AT_ONCE: Semaphore = Semaphore::const_new(4);

pub fn on_sqlite(test: impl AsyncFn(&Server) + Sync) {
    on(vec![Server::sqlite()], test);
}

pub fn on_every_database(test: impl AsyncFn(&Server) + Sync) {
    on(Server::for_tests().unwrap(), test);
}

/// For a test that needs a link to the database, or leaders in two processes.
pub fn on_every_server(test: impl AsyncFn(&Server) + Sync) {
    on(servers().collect(), test);
}

/// As [`on_every_server`], where the kind of database makes no difference.
pub fn on_one_server(test: impl AsyncFn(&Server) + Sync) {
    on(servers().take(1).collect(), test);
}

fn servers() -> impl Iterator<Item = Server> {
    Server::for_tests().unwrap().into_iter().filter(|server| server.dialect() != Dialect::Sqlite)
}

/// Each database gets a thread of its name, which a failure then shows. Its proxies run on that
/// thread too, so no byte passes between two calls on them with no `await` in between.
fn on(servers: Vec<Server>, test: impl AsyncFn(&Server) + Sync) {
    if servers.is_empty() {
        eprintln!("skipped: this test needs a database server, which tests/run starts");
    }
    let _turn = futures::executor::block_on(AT_ONCE.acquire());
    std::thread::scope(|scope| {
        for server in &servers {
            let run = || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                runtime.unwrap().block_on(test(server));
            };
            std::thread::Builder::new().name(server.to_string()).spawn_scoped(scope, run).unwrap();
        }
    });
}
