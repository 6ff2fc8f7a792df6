//! The vector functions against their plain forms.

use crate::lanes::*;
use crate::sampler::variates::poisson_quantile;
use crate::special::Shape;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use statrs::distribution::{ContinuousCDF, DiscreteCDF, Normal, Poisson};
use statrs::function::gamma::digamma;

/// One lane of a vector function of some scalars.
macro_rules! lane {
    (|$($x:ident),*| $body:expr) => {
        dispatch!(Level::new(), simd => {
            $(let $x = splat(simd, $x);)*
            $body[3]
        })
    };
}

fn log_uniform(low: f64, high: f64) -> impl Strategy<Value = f64> {
    (low.ln()..high.ln()).prop_map(f64::exp)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn logarithms(x in log_uniform(1e-300, 1e300)) {
        prop_assert!((lane!(|x| ln(x)) / x.ln() - 1.).abs() < 1e-15);
        prop_assert!((lane!(|x| ln_1p(x)) / x.ln_1p() - 1.).abs() < 1e-15);
    }

    #[test]
    fn logarithm_less_its_linear_term(z in log_uniform(1e-100, 1e-3)) {
        let series: f64 = (2..9).rev().map(|k| -(-z).powi(k) / f64::from(k)).sum();
        prop_assert!((lane!(|z| ln_less_linear(z + 1., z)) / series - 1.).abs() < 1e-15);
    }

    #[test]
    fn exponential(x in -700f64..700.) {
        prop_assert!((lane!(|x| exp(x)) / x.exp() - 1.).abs() < 3e-16 * (2. + x.abs()));
    }

    #[test]
    fn sine_and_cosine(x in -std::f64::consts::PI..std::f64::consts::PI) {
        prop_assert!((lane!(|x| sin_cos(x).0) - x.sin()).abs() < 2e-12);
        prop_assert!((lane!(|x| sin_cos(x).1) - x.cos()).abs() < 2e-12);
    }

    #[test]
    fn score_for_r(y in log_uniform(0.3, 1e6), mu in log_uniform(0.01, 1e6), phi in log_uniform(1e-4, 100.)) {
        let (y, r) = (y.floor(), 1. / phi);
        let plain = digamma(y + r) - digamma(r) - (phi * mu).ln_1p() + (mu - y) / (r + mu);
        let found = lane!(|y, mu, phi| Shape::new(phi).score(y, mu, 1. / (phi * mu + 1.)));
        prop_assert!((found - plain).abs() < 1e-11 * (1. + plain.abs()));
    }

    #[test]
    fn poisson_quantiles_are_exact(mean in log_uniform(16., 1e4), w in -6f64..6.) {
        let count = lane!(|mean, w| poisson_quantile(mean, w, mean.simd_gt(0.))) as u64;
        let (law, u) = (Poisson::new(mean).unwrap(), Normal::standard().cdf(w));
        prop_assert!(law.cdf(count) >= u && (count == 0 || law.cdf(count - 1) < u));
    }
}
