//! Accepting connections, closing idle ones, and graceful shutdown. `axum::serve` has no header
//! time-out, no limit on connections and no report of a failed accept.

use std::{convert::Infallible, io::ErrorKind, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, watch},
    task::JoinHandle,
    time::{Instant, sleep},
};
use tower::ServiceExt;

use crate::{Progress, Warning};

/// The wait after a connection could not be accepted. New ones can send their headers meanwhile.
const BACKOFF: Duration = Duration::from_millis(50);
/// How long a connection that is closing may take to write its last response.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// How long a connection may take to send a whole header, from its start or its last response.
    header_timeout: Duration,
    connections: usize,
}

impl Default for Limits {
    fn default() -> Self {
        // Both queues fit, and of the usual 1,024 file descriptors some are left for the model.
        Self { header_timeout: Duration::from_secs(10), connections: 768 }
    }
}

/// Serves until `shutdown` is ready, and then until the requests in progress are answered.
pub(super) async fn serve(
    listener: TcpListener,
    routes: Router,
    limits: Limits,
    progress: &dyn Progress,
    shutdown: impl Future<Output = ()>,
) {
    let mut open = Vec::new();
    tokio::select! {
        () = accept(listener, routes, limits, progress, &mut open) => {}
        () = shutdown => {}
    }
    open.iter().for_each(Connection::close);
    for connection in open {
        let _ = connection.task.await;
    }
}

/// Accepts connections for ever.
async fn accept(
    listener: TcpListener,
    routes: Router,
    limits: Limits,
    progress: &dyn Progress,
    open: &mut Vec<Connection>,
) {
    let mut last_warning: Option<Instant> = None;
    loop {
        open.retain(|connection| !connection.task.is_finished());
        let cause = if open.len() >= limits.connections {
            format!("{} are open, which is the limit", open.len())
        } else {
            match listener.accept().await {
                Ok((stream, _)) => {
                    open.push(Connection::start(stream, routes.clone(), limits.header_timeout));
                    continue;
                }
                // The client gave up while it waited.
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => error.to_string(),
            }
        };
        if last_warning.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            last_warning = Some(Instant::now());
            progress.warn(&Warning::CannotAccept { cause });
        }
        close_longest_idle(open);
        sleep(BACKOFF).await;
    }
}

/// Closes the older half of the idle connections, but none that has had no time to send a request.
fn close_longest_idle(open: &[Connection]) {
    let mut idle: Vec<_> = open.iter().filter_map(|c| Some((c.idle_since()?, c))).collect();
    idle.retain(|(since, _)| since.elapsed() >= BACKOFF);
    idle.sort_by_key(|&(since, _)| since);
    idle.iter().take(idle.len().div_ceil(2)).for_each(|(_, connection)| connection.close());
}

struct Connection {
    task: JoinHandle<()>,
    activity: watch::Receiver<Activity>,
    closing: Arc<Notify>,
}

#[derive(Clone, Copy)]
enum Activity {
    /// It has not sent a whole header.
    Opened(Instant),
    Handling,
    Answered(Instant),
}

impl Connection {
    fn start(stream: TcpStream, routes: Router, header_timeout: Duration) -> Self {
        let (reporter, activity) = watch::channel(Activity::Opened(Instant::now()));
        let service = service_fn(move |request| {
            reporter.send_replace(Activity::Handling);
            let (routes, reporter) = (routes.clone(), reporter.clone());
            async move {
                let response = routes.oneshot(request).await?;
                reporter.send_replace(Activity::Answered(Instant::now()));
                Ok::<_, Infallible>(response)
            }
        });
        let http = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
            .serve_connection(TokioIo::new(stream), service);

        let closing = Arc::new(Notify::new());
        let (is_closing, mut watched) = (Arc::clone(&closing), activity.clone());
        let task = tokio::spawn(async move {
            let mut http = pin!(http);
            tokio::select! {
                biased;
                _ = &mut http => return,
                () = is_closing.notified() => {}
            }
            // hyper would wait for the rest of a first header.
            if matches!(*watched.borrow(), Activity::Opened(_)) {
                return;
            }
            http.as_mut().graceful_shutdown();
            let write_timeout = async {
                let _ = watched.wait_for(|now| matches!(now, Activity::Answered(_))).await;
                sleep(WRITE_TIMEOUT).await;
            };
            tokio::select! {
                _ = http => {}
                () = write_timeout => {}
            }
        });
        Self { task, activity, closing }
    }

    fn idle_since(&self) -> Option<Instant> {
        match *self.activity.borrow() {
            Activity::Opened(at) | Activity::Answered(at) => Some(at),
            Activity::Handling => None,
        }
    }

    /// A request in progress is answered first.
    fn close(&self) {
        self.closing.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::{SocketAddr, TcpStream},
    };

    use axum::routing::get;
    use tokio::{runtime::Runtime, sync::oneshot};

    use super::*;

    const NEVER: Duration = Duration::from_secs(3600);
    const HALF: &str = "GET / HTTP/1.1\r\nhost";
    const WHOLE: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";

    struct Running {
        address: SocketAddr,
        shutdown: Option<oneshot::Sender<()>>,
        _runtime: Runtime,
    }

    impl Running {
        fn with(limits: Limits) -> Self {
            let runtime = Runtime::new().unwrap();
            let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
            let address = listener.local_addr().unwrap();
            let (shutdown, stop) = oneshot::channel();
            let routes = Router::new().route("/", get("."));
            runtime.spawn(serve(listener, routes, limits, &(), async { _ = stop.await }));
            Self { address, shutdown: Some(shutdown), _runtime: runtime }
        }

        fn send(&self, text: &str) -> TcpStream {
            let mut stream = TcpStream::connect(self.address).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            stream.write_all(text.as_bytes()).unwrap();
            stream
        }

        /// Connections with nothing sent, half a header, a request, and a request and a half.
        fn idle_connections(&self) -> [TcpStream; 4] {
            let mut streams =
                ["", HALF, WHOLE, &[WHOLE, HALF].concat()].map(|text| self.send(text));
            streams[2..].iter_mut().for_each(assert_answered);
            streams
        }
    }

    fn assert_answered(stream: &mut TcpStream) {
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
    }

    fn assert_closed(mut stream: TcpStream) {
        if let Err(error) = stream.read_to_end(&mut Vec::new()) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
    }

    #[test]
    fn an_idle_connection_times_out() {
        let header_timeout = Duration::from_millis(500);
        let server = Running::with(Limits { header_timeout, ..Limits::default() });
        server.idle_connections().into_iter().for_each(assert_closed);
    }

    #[test]
    fn at_the_limit_idle_connections_make_way_for_a_request() {
        let server = Running::with(Limits { header_timeout: NEVER, connections: 4 });
        let mut idle = Vec::from_iter((0..12).map(|_| server.send(HALF)));
        assert_answered(&mut server.send(WHOLE));
        assert_closed(idle.remove(0));
    }

    #[test]
    fn a_shutdown_closes_every_idle_connection() {
        let mut server = Running::with(Limits { header_timeout: NEVER, ..Limits::default() });
        let idle = server.idle_connections();
        drop(server.shutdown.take());
        idle.into_iter().for_each(assert_closed);
    }
}
