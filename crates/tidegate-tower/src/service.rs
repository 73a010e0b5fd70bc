//! What happens to each request.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use tower_service::Service;

use crate::answer::{self, GrpcCall};
use crate::hold::Hold;
use crate::layer::{Judge, Judgement, Pending};
use crate::stamp::{Admission, Stamp};
use crate::{RateLimitLayer, Rejection, RequestHead, ResponseBody, ResponseFuture};
use crate::{Verdict, report};

/// A service behind a [`RateLimitLayer`].
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    inner: S,
    layer: Arc<RateLimitLayer>,
}

enum Action {
    Pass(Stamp),
    Hold(Hold, Stamp),
    Answer(Response<Bytes>),
}

impl<S> RateLimit<S> {
    pub(crate) fn new(inner: S, layer: RateLimitLayer) -> Self {
        let layer = Arc::new(layer);
        Self { inner, layer }
    }

    /// Drops the ready service, so that a request which waits or is refused does not keep what
    /// `poll_ready` reserved, such as a place under a concurrency limit.
    fn unready(&mut self) -> &S
    where
        S: Clone,
    {
        self.inner = self.inner.clone();
        &self.inner
    }

    #[inline(never)]
    fn call_later<In, Out>(
        &mut self,
        pending: Pending,
        request: Request<In>,
    ) -> ResponseFuture<S::Future, Out, S::Error>
    where
        S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
        In: Send + 'static,
        Out: 'static,
    {
        let (layer, inner) = (self.layer.clone(), self.unready().clone());
        ResponseFuture::waiting(async move {
            let mut judgement = pending.await;
            layer.give_name(&mut judgement);
            let action = layer.act(&RequestHead::new(&request, &layer.clients), judgement);
            carry_out(action, inner, request).await
        })
    }
}

impl<S, In, Out> Service<Request<In>> for RateLimit<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Send + 'static,
    Out: 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<In>) -> Self::Future {
        let head = RequestHead::new(&request, &self.layer.clients);
        let mut judgement = match &self.layer.judge {
            Judge::Now(judge) => judge(&head),
            Judge::Later(judge) => return self.call_later(judge(&head), request),
        };
        self.layer.give_name(&mut judgement);
        if let Ok(verdict) = &judgement
            && let Some(admission) = Admission::of(verdict)
        {
            report::allowed();
            let stamp = Stamp::admitting(admission, self.layer.x_ratelimit);
            return ResponseFuture::passed(self.inner.call(request), stamp);
        }
        match self.layer.act(&head, judgement) {
            Action::Pass(stamp) => ResponseFuture::passed(self.inner.call(request), stamp),
            Action::Answer(response) => {
                self.unready();
                ResponseFuture::answered(response)
            }
            action => ResponseFuture::waiting(carry_out(action, self.unready().clone(), request)),
        }
    }
}

async fn carry_out<S, In, Out>(
    action: Action,
    mut inner: S,
    request: Request<In>,
) -> Result<Response<ResponseBody<Out>>, S::Error>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    let stamp = match action {
        Action::Answer(response) => return Ok(response.map(ResponseBody::own)),
        Action::Pass(stamp) => stamp,
        Action::Hold(hold, stamp) => {
            hold.wait().await;
            stamp
        }
    };
    poll_fn(|cx| inner.poll_ready(cx)).await?;
    let mut response = inner.call(request).await?;
    stamp.write(response.headers_mut());
    Ok(response.map(ResponseBody::inner))
}

impl RateLimitLayer {
    #[inline]
    fn give_name(&self, judgement: &mut Judgement) {
        if let (Some(name), Ok(verdict)) = (&self.name, judgement) {
            verdict.name_if_unnamed(name);
        }
    }

    fn act(&self, request: &RequestHead<'_>, judgement: Judgement) -> Action {
        let verdict = match judgement {
            Ok(verdict) => verdict,
            Err(rejection) => {
                report::rejected(&rejection, self.is_dry_run);
                return match self.is_dry_run {
                    true => Action::Pass(self.stamp(Verdict::exempt())),
                    false => Action::Answer(reject(request, &rejection)),
                };
            }
        };
        if !verdict.is_allowed() {
            report::refused(request, &verdict, self.is_dry_run);
            if !self.is_dry_run {
                return Action::Answer(self.refuse(request, &verdict));
            }
        } else if verdict.delay().is_zero() {
            report::passed(&verdict);
        } else if self.is_dry_run {
            report::delayed(true);
        } else {
            return self.hold(request, verdict);
        }
        Action::Pass(self.stamp(verdict))
    }

    fn hold(&self, request: &RequestHead<'_>, verdict: Verdict) -> Action {
        if let Some(hold) = self.room.hold(verdict.delay(), self.max_held) {
            report::delayed(false);
            return Action::Hold(hold, self.stamp(verdict));
        }
        report::overflowed(self.max_held);
        let status = StatusCode::SERVICE_UNAVAILABLE;
        let rejection = Rejection::new(status, "too many requests are waiting for their turn");
        let mut response = reject(request, &rejection);
        self.stamp(verdict).write(response.headers_mut());
        Action::Answer(response)
    }

    fn refuse(&self, request: &RequestHead<'_>, verdict: &Verdict) -> Response<Bytes> {
        let (mut response, edit) = match GrpcCall::detect(request) {
            Some(call) => (call.refusal(verdict), None),
            None => (
                verdict.refusal_response().expect("it was refused"),
                self.on_refusal.as_ref(),
            ),
        };
        if let Some(style) = self.x_ratelimit {
            verdict.write_x_ratelimit(response.headers_mut(), style);
        }
        if let Some(edit) = edit {
            edit(verdict, &mut response);
        }
        response
    }

    fn stamp(&self, verdict: Verdict) -> Stamp {
        Stamp::new(verdict, self.x_ratelimit)
    }
}

fn reject(request: &RequestHead<'_>, rejection: &Rejection) -> Response<Bytes> {
    match GrpcCall::detect(request) {
        Some(call) => call.rejection(rejection),
        None => answer::rejection(rejection),
    }
}

#[cfg(feature = "tonic-014")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for RateLimit<S> {
    const NAME: &'static str = S::NAME;
}
