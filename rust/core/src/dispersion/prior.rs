//! A normal prior on each feature's log dispersion, against its likelihood on a grid.

use crate::Result;
use crate::error::require;
use crate::lanes::*;

/// Densities are held above the exponential of this, so that a product of two does not underflow.
const LEAST_LOG: f64 = -300.;

#[derive(Clone, Copy)]
pub struct Prior<'a> {
    /// Rising, and a whole number of vectors long.
    pub grid: &'a [f64],
    /// Features by the points of the grid.
    pub likelihood: &'a [f64],
    /// One for each feature. Beyond the grid, the prior is a spike at its end.
    pub centres: &'a [f64],
    pub sd: f64,
}

impl Prior<'_> {
    /// For each feature, the sums of the powers 0 to 2 of the grid under the prior, and then under
    /// the posterior. Neither is normalised.
    pub fn moments(&self) -> Result<Vec<f64>> {
        self.validate()?;
        let features = 0..self.centres.len();
        Ok(dispatch!(Level::new(), simd => features.flat_map(|f| self.sums(simd, f)).collect()))
    }

    /// For each feature, the point of the grid at which its posterior reaches its share.
    pub fn quantiles(&self, shares: &[f64]) -> Result<Vec<i64>> {
        self.validate()?;
        require(shares.len() == self.centres.len(), "the shares do not match the features")?;
        let each = shares.iter().enumerate();
        Ok(dispatch!(Level::new(), simd => each.map(|(f, &p)| self.quantile(simd, f, p)).collect()))
    }

    fn validate(&self) -> Result<()> {
        let points = self.grid.len();
        let fits = self.likelihood.len() == self.centres.len() * points;
        require(fits && points > 0 && points.is_multiple_of(LANES), "the grid does not match")
    }

    /// Eight points from `start`, the prior there, and its product with the likelihood.
    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, feature: usize, start: usize) -> [V<S>; 3] {
        let (points, centre) = (self.grid.len(), self.centres[feature]);
        let x = V::from_slice(simd, &self.grid[start..][..LANES]);
        let gap = centre.max(self.grid[0]).min(self.grid[points - 1]) - centre;
        let logs = ((x - centre) * (x - centre) - gap * gap) * (-0.5 / (self.sd * self.sd));
        let prior = exp(logs.max(LEAST_LOG));
        let likelihood = &self.likelihood[feature * points + start..][..LANES];
        [x, prior, prior * V::from_slice(simd, likelihood)]
    }

    #[simd]
    fn sums<S: Simd>(&self, simd: S, feature: usize) -> [f64; 6] {
        let mut sums = [splat(simd, 0.); 6];
        for start in (0..self.grid.len()).step_by(LANES) {
            let [x, prior, posterior] = self.at(simd, feature, start);
            for (first, density) in [(0, prior), (3, posterior)] {
                sums[first] += density;
                sums[first + 1] += density * x;
                sums[first + 2] += density * x * x;
            }
        }
        sums.map(|sum| (0..LANES).map(|lane| sum[lane]).sum())
    }

    #[simd]
    fn quantile<S: Simd>(&self, simd: S, feature: usize, share: f64) -> i64 {
        let (mut cumulative, mut total) = (Vec::with_capacity(self.grid.len()), 0.);
        for start in (0..self.grid.len()).step_by(LANES) {
            let posterior = self.at(simd, feature, start)[2];
            for lane in 0..LANES {
                total += posterior[lane];
                cumulative.push(total);
            }
        }
        cumulative.partition_point(|&sum| sum < share * total) as i64
    }
}
