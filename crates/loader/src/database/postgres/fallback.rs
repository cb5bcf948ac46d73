//! `sslmode=prefer`, without ever giving the password away.
//!
//! Whoever sits on the line can say that the server has no TLS, and then ask for the password in
//! clear text. The client library would send it, and has no setting against that. So it is told to
//! start TLS directly, which hands over the bare socket, and the negotiation is done here.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use postgres::Socket;
use postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_postgres_rustls::MakeRustlsConnect;

/// The protocol's `SSLRequest`: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

/// Starts TLS, if need be after asking whether the server has it.
#[derive(Clone)]
pub(super) struct Connector {
    tls: MakeRustlsConnect,
    host: String,
    /// Where it may fall back, the message that would carry the password in clear text.
    forbidden: Option<Vec<u8>>,
}

impl Connector {
    /// For a client that negotiates by itself.
    pub fn new(tls: MakeRustlsConnect) -> Self {
        Self { tls, host: String::new(), forbidden: None }
    }

    /// For a client that is set to `sslmode=require` and `sslnegotiation=direct`.
    pub fn with_fallback(self, password: &[u8]) -> Self {
        let length = (password.len() as u32 + 5).to_be_bytes();
        Self { forbidden: Some([b"p", &length[..], password, b"\0"].concat()), ..self }
    }

    async fn negotiate(mut self, mut socket: Socket) -> io::Result<Stream> {
        if self.forbidden.is_some() {
            socket.write_all(&SSL_REQUEST).await?;
            if socket.read_u8().await? != b'S' {
                let (inner, forbidden) = (Box::new(socket), self.forbidden);
                return Ok(Stream { inner, binding: None.into(), forbidden });
            }
        }
        let Ok(tls) = MakeTlsConnect::<Socket>::make_tls_connect(&mut self.tls, &self.host);
        let tls = tls.connect(socket).await?;
        let binding = Some(tls.channel_binding()).into();
        Ok(Stream { inner: Box::new(tls), binding, forbidden: None })
    }
}

impl MakeTlsConnect<Socket> for Connector {
    type Stream = Stream;
    type TlsConnect = Self;
    type Error = io::Error;

    fn make_tls_connect(&mut self, host: &str) -> io::Result<Self> {
        Ok(Self { host: host.into(), ..self.clone() })
    }
}

impl TlsConnect<Socket> for Connector {
    type Stream = Stream;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Stream>> + Send>>;

    fn connect(self, socket: Socket) -> Self::Future {
        Box::pin(self.negotiate(socket))
    }
}

/// A socket with or without TLS.
trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// The line to a server. Without TLS it refuses to carry the password.
pub(super) struct Stream {
    inner: Box<dyn Transport>,
    /// The client takes it once, to bind its login to the server's certificate.
    binding: Cell<Option<ChannelBinding>>,
    forbidden: Option<Vec<u8>>,
}

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.take().unwrap_or_else(ChannelBinding::none)
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // Each step of a login is flushed before the next, so the message starts a write.
        if self.forbidden.as_ref().is_some_and(|message| bytes.starts_with(message)) {
            return Poll::Ready(Err(io::Error::other(
                "the server has no TLS and asks for the password in clear text; if you trust the network, set sslmode=disable",
            )));
        }
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
