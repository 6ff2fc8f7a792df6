//! Local quadratic regression with tricube weights (Cleveland and Devlin 1988).

use crate::dispersion::curve::solve;

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub weight: f64,
}

/// The smooth at each of the `centres`, from the share `span` of the points that is nearest. Both
/// must be in increasing order. It is `None` where too few `x` differ.
pub fn smooth(points: &[Point], span: f64, centres: &[f64]) -> Option<Vec<f64>> {
    let (width, mut first) = (((span * points.len() as f64) as usize).max(1), 0);
    let height = |&centre: &f64| {
        let nearer = |next: &Point, last: &Point| next.x - centre < centre - last.x;
        while points.get(first + width).is_some_and(|next| nearer(next, &points[first])) {
            first += 1;
        }
        let window = points.get(first..first + width)?;
        let scale = 1. / (centre - window[0].x).max(window[width - 1].x - centre);
        let (mut moments, mut products) = ([0.; 5], [0.; 3]);
        for &Point { x, y, weight } in window {
            let u = (x - centre) * scale;
            let weight = weight * (1. - (u * u * u).abs()).powi(3);
            let terms = [1., u, u * u, u * u * u, u * u * u * u].map(|power| weight * power);
            moments.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            products.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * y);
        }
        let matrix = std::array::from_fn(|i| std::array::from_fn(|j| moments[i + j]));
        solve(matrix, products).map(|[level, ..]| level)
    };
    centres.iter().map(height).collect()
}
